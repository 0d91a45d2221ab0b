// One step imports 20,000 rows. A few are malformed, which the step tolerates and reports.
import { handler, PermanentError, type Task, Weir, workflow } from "@weir/sdk";

/** Stands in for a database. Writing by key makes a repeated attempt harmless. */
const table = new Map<number, string>();

const importRow = handler("import_row", (_state: object, task: Task<string>) => {
  if (!task.item.includes("@")) throw new PermanentError(`"${task.item}" is no email address`);
  table.set(task.itemIndex, task.item);
});

const batch = workflow<{ rows: string[] }>("import")
  .budget({ maxForEachItems: 50_000 })
  .forEach("rows", importRow, { resultKey: "outcome", maxFailures: 10, discardOutputs: true });

async function main(): Promise<void> {
  const weir = new Weir();
  weir.worker({ workflows: [batch], concurrency: 1000 });

  const rows = Array.from({ length: 20_000 }, (_, n) =>
    n % 5000 === 4999 ? `user${n}` : `user${n}@example.com`,
  );
  const { outcome } = await weir.execute(batch, { rows });
  console.log(`imported ${outcome.succeeded} of ${outcome.total} rows; the table has ${table.size}`);
  for (const { index, error } of outcome.failures) console.log(`row ${index}: ${error}`);

  await weir.close();
}

void main();
