import { DBOSClient, type WorkflowHandle } from "@dbos-inc/dbos-sdk";
import { serveJobs } from "../../../dist/load.js";

async function main(): Promise<void> {
  const client = await DBOSClient.create({
    systemDatabaseUrl: process.env.DATABASE_URL as string,
    systemDatabasePoolSize: 10,
    applicationName: "bench",
  });
  const enqueue = (
    workflowName: string,
    workflowID: string,
    ...args: unknown[]
  ): Promise<WorkflowHandle<unknown>> =>
    client.enqueue({ queueName: "bench", workflowName, workflowID }, ...args);

  // Each waiter polls, so a fixed interval would either delay a lone one or let many swamp the database.
  let waiters = 0;
  async function resultOf<Result>(started: Promise<WorkflowHandle<unknown>>): Promise<Result> {
    waiters++;
    const result = await (await started).getResult({ pollingIntervalMs: waiters });
    waiters--;
    return result as Result;
  }

  const checkedKeys = new Set<string>();
  await serveJobs({
    steps: (key, size, n) => resultOf(enqueue("steps", key, size, n)),
    children: (key, numbers) => resultOf(enqueue("parent", key, numbers)),
    async redispatch(key, n) {
      const run = await enqueue("steps", key, 3, n);
      // DBOS does not say whether a key was used. Looking costs a query, so each key is looked at once.
      if (checkedKeys.has(key)) return run.workflowID === key;
      checkedKeys.add(key);
      return (await run.getStatus())?.status === "SUCCESS";
    },
    async park(key) {
      const started = enqueue("gate", key);
      await started;
      return { result: resultOf<number>(started), signal: (n) => client.send(key, n, "go") };
    },
  });
}

void main();
