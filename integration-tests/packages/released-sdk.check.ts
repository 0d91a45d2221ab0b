import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import { runProgram } from "../examples/run-program.js";
import { ROOT, temporaryFolder, WeirProcess } from "../support/index.js";

const RELEASED = "20d1588";

const PROGRAM = `
const { handler, Weir, workflow } = require("./sdk-ts/dist/index.js");
const undone = [];
const double = handler("double", (_state, task) => (task.reportCost(2), { n: task.item * 2 }));
const flaky = handler("flaky", async (_state, { attempt }) => {
  if (attempt === 1) throw new Error("once more");
  await new Promise((resolve) => setTimeout(resolve, 1500));
  return { attempt };
});
const flow = workflow("released")
  .forEach("items", double, { compensation: handler("undo", (_state, task) => void undone.push(task.item)) })
  .step(flaky, { leaseMs: 1000, retry: { initialBackoffMs: 1 } })
  .waitForApproval("ok");
(async () => {
  const weir = new Weir();
  weir.worker({ workflows: [flow], pollWaitMs: 100 });
  const runs = await Promise.all([1, 2].map(() => weir.dispatch(flow, { items: [1, 2] })));
  for (const run of runs) for await (const { wait } of run.watch()) if (wait) break;
  await Promise.all([runs[0].approve(), runs[1].cancel()]);
  const { attempt, ok } = await runs[0].result();
  const cancelled = await runs[1].result().catch((error) => error.name);
  const { costUnits } = (await runs[0].status()).budget.usage;
  console.log(JSON.stringify([attempt, ok.approved, costUnits, cancelled, undone[0].double_results.succeeded]));
  await weir.close();
})();
`;

test("the SDK of the last release works with this service", async () => {
  const folder = temporaryFolder();
  const archive = join(folder, "sdk.tar");
  await runProgram(
    "git",
    ["archive", "--output", archive, RELEASED, "sdk-ts", "tsconfig.base.json"],
    {},
    ROOT,
  );
  await runProgram("tar", ["-xf", archive], {}, folder);
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"));
  await runProgram(join(ROOT, "node_modules/.bin/tsc"), ["-b", "sdk-ts"], {}, folder, 300_000);
  writeFileSync(join(folder, "program.js"), PROGRAM);

  const weir = new WeirProcess(["dev"], { WEIR_GRPC_PORT: "0", WEIR_HTTP_PORT: "0" });
  const env = { WEIR_ADDRESS: `127.0.0.1:${String((await weir.logged("listening")).grpcPort)}` };
  expect(await runProgram(process.execPath, ["program.js"], env, folder)).toBe(
    '[2,true,5,"RunCancelledError",2]\n',
  );
});
