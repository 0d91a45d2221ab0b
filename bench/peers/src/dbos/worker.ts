import { DBOS } from "@dbos-inc/dbos-sdk";

const steps = DBOS.registerWorkflow(
  async (size: number, first: number): Promise<number> => {
    let n = first;
    for (let step = 0; step < size; step++) n = await DBOS.runStep(async () => n + 1, { name: "add" });
    return n;
  },
  { name: "steps" },
);

DBOS.registerWorkflow(
  async (numbers: number[]): Promise<number[]> => {
    // A workflow must start its children, and await them, in a fixed order.
    const children = [];
    for (const n of numbers) children.push(await DBOS.startWorkflow(steps)(1, n));
    const results: number[] = [];
    for (const child of children) results.push(await child.getResult());
    return results;
  },
  { name: "parent" },
);

DBOS.registerWorkflow(() => DBOS.recv<number>("go"), { name: "gate" });

async function main(): Promise<void> {
  const systemDatabaseUrl = process.env.DATABASE_URL;
  DBOS.setConfig({ name: "bench", systemDatabaseUrl, systemDatabasePoolSize: 10, logLevel: "error" });
  await DBOS.launch();
  await DBOS.registerQueue("bench", { minPollingIntervalMs: 1 });
  console.log("ready");
}

void main();
