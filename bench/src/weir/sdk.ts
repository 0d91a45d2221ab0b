import type { Weir } from "@weir/sdk";
import type { Client } from "../load.js";
import { agent, counting, gate, parent, steps, workChain } from "./workflows.js";

export function sdkClient(weir: Weir): Client {
  return {
    async steps(idempotencyKey, size, n) {
      return (await weir.execute(steps(size), { n }, { idempotencyKey })).n;
    },
    async work(idempotencyKey, input) {
      const state = await weir.execute(workChain(input.steps), input, { idempotencyKey });
      return state[`output${input.steps - 1}`] ?? "";
    },
    async handlerSteps(idempotencyKey, size, n) {
      return (await weir.execute(counting, { n, size }, { idempotencyKey })).n;
    },
    async handlerWork(idempotencyKey, input) {
      return (await weir.execute(agent, input, { idempotencyKey })).last;
    },
    async children(idempotencyKey, numbers) {
      const items = numbers.map((n) => ({ n }));
      const { ids, children } = await weir.execute(parent, { items }, { idempotencyKey });
      return ids.map((id) => children[id]?.n ?? NaN);
    },
    async redispatch(idempotencyKey, n) {
      const { created, mismatch } = await weir.dispatch(steps(3), { n }, { idempotencyKey });
      return !created && !mismatch;
    },
    async park(idempotencyKey) {
      const run = await weir.dispatch(gate, {}, { idempotencyKey });
      return { result: run.result().then(({ n }) => n), signal: (n) => run.signal("go", { n }) };
    },
  };
}
