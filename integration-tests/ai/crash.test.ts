import { spawn } from "node:child_process";
import { once } from "node:events";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "@jest/globals";
import { workflow } from "@weir/sdk";
import { buildSync } from "esbuild";
import { connect, deferred } from "../sdk/helpers.js";
import { afterFile, ROOT, type Service, startService, temporaryFolder } from "../support/index.js";
import { costOf, counting, provide, textOf, textOfTurns } from "./scene.js";

let service: Service;
let program: string;
beforeAll(async () => {
  service = await startService();
  const folder = temporaryFolder();
  symlinkSync(join(ROOT, "node_modules"), join(folder, "node_modules"), "junction");
  program = join(folder, "worker.mjs");
  // The packages stay outside, so the worker loads the built SDK and the framework as a user's program would.
  buildSync({
    entryPoints: [join(__dirname, "worker-main.ts")],
    bundle: true,
    packages: "external",
    format: "esm",
    outfile: program,
  });
});

function startWorker(namespace: string) {
  const env = { WEIR_ADDRESS: service.grpcAddress, WEIR_NAMESPACE: namespace };
  const worker = spawn(process.execPath, [program], { env, stdio: "inherit" });
  afterFile(() => worker.kill("SIGKILL"));
  return worker;
}

test.each(["generateText", "streamText", "agent.stream"])(
  "%s: a worker that is killed at call 11 of 21 pays for 22, the run says 22, and the text appears once",
  async (way) => {
    const killed = deferred();
    const { baseUrl, billed } = await provide(async function* (messages) {
      if (billed.calls !== 11) return yield* counting(21)(messages);
      yield "doomed";
      await killed.promise;
    });
    const weir = connect(service.grpcAddress);
    const flow = workflow<object>("agent").step("agent", { leaseMs: 2000, retry: { initialBackoffMs: 1 } });
    const run = await weir.dispatch(flow, { way, baseUrl });
    const first = startWorker(weir.namespace);
    for await (const { chunk } of run.stream()) if (chunk === "doomed") break;
    first.kill("SIGKILL");
    await once(first, "exit");
    killed.resolve();
    startWorker(weir.namespace);

    expect(await run.result()).toMatchObject({ answer: "turn 21." });
    expect([billed.calls, await costOf(run)]).toEqual([22, 22]);
    expect(await textOf(run)).toBe(textOfTurns(21));
  },
);
