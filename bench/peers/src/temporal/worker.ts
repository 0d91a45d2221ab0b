import { DefaultLogger, NativeConnection, Runtime, Worker } from "@temporalio/worker";

const POLLERS = 16;
const SLOTS = 512;

async function main(): Promise<void> {
  Runtime.install({ logger: new DefaultLogger("ERROR") });
  const worker = await Worker.create({
    connection: await NativeConnection.connect({ address: process.env.TEMPORAL_ADDRESS }),
    taskQueue: "bench",
    workflowsPath: require.resolve("./workflows.js"),
    activities: { add: async (n: number): Promise<number> => n + 1 },
    maxConcurrentWorkflowTaskPolls: POLLERS,
    maxConcurrentActivityTaskPolls: POLLERS,
    maxConcurrentWorkflowTaskExecutions: SLOTS,
    maxConcurrentActivityTaskExecutions: SLOTS,
    maxCachedWorkflows: 4 * SLOTS,
  });
  console.log("ready");
  await worker.run();
}

void main();
