import { beforeAll, expect, test } from "@jest/globals";
import { handler, type RunFailedError, type UndoTask, workflow } from "@weir/sdk";
import * as v from "valibot";
import { z } from "zod";
import { type Service, startService } from "../support/index.js";
import { collect, connect, QUIET } from "./helpers.js";

let service: Service;
beforeAll(async () => {
  service = await startService();
});

/** The compensation of work whose outcome is unknown waits for one lease. */
const LEASE_MS = 2000;

const failureOf = (result: Promise<unknown>) =>
  result.then(
    () => Promise.reject(new Error("the run completed")),
    (error: RunFailedError) => error.failure.message,
  );

const ORDERS = {
  Zod: z.object({ lines: z.array(z.object({ count: z.number() })), rush: z.boolean().default(false) }),
  Valibot: v.object({
    lines: v.array(v.object({ count: v.number() })),
    rush: v.optional(v.boolean(), false),
  }),
  "a schema that awaits": z
    .object({ lines: z.array(z.object({ count: z.number() })), rush: z.boolean().default(false) })
    .transform(async (order) => order),
};
const WRONG = { lines: [{ count: 1 }, { count: "2" }] } as never;

test.concurrent.each(Object.entries(ORDERS))(
  "%s checks an input, a state and an output",
  async (_, schema) => {
    const weir = connect(service.grpcAddress);
    const seen: unknown[] = [];
    const reads = handler({ name: "reads", state: schema }, (state) => void seen.push(state));
    const writes = handler(
      { name: "writes", output: schema },
      ({ give }: { give: never }) => (seen.push("work"), give),
    );
    const undo = handler("undo", (_state: object, task: UndoTask) => void seen.push(task.undo.outcomeKnown));
    weir.worker({ handlers: [reads, writes, undo], ...QUIET });

    const checked = workflow("checked", { input: schema }).version("1").delay(0);
    expect(await weir.execute(checked, { lines: [] })).toEqual({ lines: [], rush: false });
    await expect(weir.dispatch(checked, WRONG)).rejects.toMatchObject({
      code: "invalid_argument",
      message: expect.stringContaining('the schema of workflow "checked": input["lines"][1]["count"]: '),
    });
    expect(await collect(weir.list())).toHaveLength(1);

    const reading = workflow("reading").compensateOnFailure().step("reads", { compensation: undo });
    expect(await weir.execute(reading, { lines: [], other: 1 })).toEqual({ lines: [], other: 1 });
    expect(await failureOf(weir.execute(reading, WRONG))).toContain(
      'the state does not fit the schema of handler "reads": state["lines"][1]["count"]: ',
    );
    // The second run's handler never began, so nothing was tried again, and nothing was undone.
    expect(seen.splice(0)).toEqual([{ lines: [], rush: false }]);

    const writing = workflow("writing")
      .compensateOnFailure()
      .step("writes", { compensation: undo, leaseMs: LEASE_MS });
    expect(await weir.execute(writing, { give: { lines: [] } })).toMatchObject({ lines: [], rush: false });
    expect(await failureOf(weir.execute(writing, { give: WRONG }))).toContain(
      'the output does not fit the schema of handler "writes": output["lines"][1]["count"]: ',
    );
    expect(seen).toEqual(["work", "work", false]);
  },
);

test.concurrent.each([
  ["throws", z.object({}).transform(() => JSON.parse("{") as object), "JSON"],
  [
    "throws at once",
    v.pipe(
      v.object({}),
      v.transform(() => JSON.parse("{") as object),
    ),
    "JSON",
  ],
  ["needs more than nothing", z.object({ id: z.string() }), 'output["id"]'],
])("work is done once, and then undone, if its output's schema %s", async (_, output, message) => {
  const weir = connect(service.grpcAddress);
  const seen: string[] = [];
  const pay = handler({ name: "pay", output }, () => void seen.push("pay") as never);
  const refund = handler("refund", () => void seen.push("refund"));
  const flow = workflow("flow").compensateOnFailure().step(pay, { compensation: refund, leaseMs: LEASE_MS });
  weir.worker({ workflows: [flow], ...QUIET });
  expect(await failureOf(weir.execute(flow, {}))).toContain(message);
  expect(seen).toEqual(["pay", "refund"]);
});

test("schemas hold in each turn of a loop and after a retry, and keep the jump", async () => {
  const weir = connect(service.grpcAddress);
  const counted = z.object({ n: z.number().default(0) });
  const count = handler({ name: "count", state: counted, output: counted }, async ({ n }, { attempt }) => {
    if (n === 1 && attempt === 1) throw new Error("a passing fault");
    return { n: n + 1, _next_step: n < 2 ? "count" : "_end" };
  });
  const flow = workflow("flow").step(count, { nextSteps: ["count", "_end"], retry: { initialBackoffMs: 1 } });
  weir.worker({ workflows: [flow], ...QUIET });
  expect(await weir.execute(flow, {})).toEqual({ n: 3 });
});

test("only the first few issues are told, and what is no schema is refused at once", async () => {
  const flow = workflow("flow", { input: z.object({ ids: z.array(z.string()) }) }).delay(0);
  await expect(connect(service.grpcAddress).dispatch(flow, { ids: Array(1000).fill(0) })).rejects.toThrow(
    /input\["ids"]\[4]: [^;]*; and 995 more$/,
  );
  const shape = { id: z.string() } as never;
  expect(() => workflow("flow", { input: shape })).toThrow("must be a Standard Schema");
  expect(() => handler({ name: "h", output: shape }, () => ({}))).toThrow("must be a Standard Schema");
});
