import { createServer } from "node:http2";
import * as restate from "@restatedev/restate-sdk";
import { doStep, type Work } from "../../../dist/work.js";

const steps = restate.workflow({
  name: "steps",
  handlers: {
    async run(context: restate.WorkflowContext, input: { size: number; n: number }): Promise<number> {
      let { n } = input;
      for (let step = 0; step < input.size; step++) n = await context.run(() => n + 1);
      return n;
    },
  },
});

const work = restate.workflow({
  name: "work",
  handlers: {
    async run(context: restate.WorkflowContext, input: Work): Promise<string | undefined> {
      const outputs: string[] = [];
      while (outputs.length < input.steps) outputs.push(await context.run(() => doStep(input, outputs)));
      return outputs.at(-1);
    },
  },
});

const parent = restate.workflow({
  name: "parent",
  handlers: {
    async run(context: restate.WorkflowContext, numbers: number[]): Promise<number[]> {
      const calls = numbers.map((n) =>
        context.workflowClient(steps, `${context.key}-${n}`).run({ size: 1, n }),
      );
      // All were sent above, so they run at once.
      const results: number[] = [];
      for (const call of calls) results.push(await call);
      return results;
    },
  },
});

const gate = restate.workflow({
  name: "gate",
  handlers: {
    run: async (context: restate.WorkflowContext): Promise<number> => context.promise<number>("go"),
    go: (context: restate.WorkflowSharedContext, n: number): Promise<void> =>
      context.promise<number>("go").resolve(n),
  },
});

// restate.serve() would listen on every interface.
createServer(restate.createEndpointHandler({ services: [steps, work, parent, gate] })).listen(
  Number(process.env.WORKER_PORT),
  "127.0.0.1",
  () => console.log("ready"),
);
