import {
  Client,
  Connection,
  WorkflowExecutionAlreadyStartedError,
  type WorkflowHandle,
} from "@temporalio/client";
import { serveJobs } from "../../../dist/load.js";

async function main(): Promise<void> {
  const client = new Client({
    connection: await Connection.connect({ address: process.env.TEMPORAL_ADDRESS }),
  });
  const start = (name: string, workflowId: string, ...args: unknown[]): Promise<WorkflowHandle> =>
    client.workflow.start(name, {
      taskQueue: "bench",
      workflowId,
      workflowIdReusePolicy: "REJECT_DUPLICATE",
      args,
    });

  await serveJobs({
    steps: async (key, size, n) => (await start("steps", key, size, n)).result(),
    children: async (key, numbers) => (await start("parent", key, numbers)).result(),
    async redispatch(key, n) {
      try {
        await start("steps", key, 3, n);
        return false;
      } catch (error) {
        if (error instanceof WorkflowExecutionAlreadyStartedError) return true;
        throw error;
      }
    },
    async park(key) {
      const run = await start("gate", key);
      return { result: run.result(), signal: (n) => run.signal("go", n) };
    },
  });
}

void main();
