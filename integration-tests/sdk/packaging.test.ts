import { createRequire } from "node:module";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "@jest/globals";
import * as sdk from "@weir/sdk";
import { buildSync } from "esbuild";
import { z } from "zod";
import { runProgram } from "../examples/run-program.js";
import { certify, showing } from "../support/certificates.js";
import { ROOT, type Service, startService, temporaryFolder } from "../support/index.js";
import { connect, eventKinds, QUIET } from "./helpers.js";

let service: Service;
beforeAll(async () => {
  service = await startService();
});

describe("a second copy of the SDK", () => {
  // These tests import the source, so the built package is another copy.
  const other = createRequire(__filename)(join(ROOT, "sdk-ts/dist/index.js")) as typeof sdk;

  test("has handlers and workflows that this one serves, with errors that keep their meaning", async () => {
    expect(other.PermanentError).not.toBe(sdk.PermanentError);
    const seen: string[] = [];
    const throttled = other.handler("throttled", () => {
      if (seen.push("throttled") === 1) throw new other.ReleaseTask({ afterMs: 1 });
      return { exact: new other.LosslessNumber("0.1234567890123456789") };
    });
    const doomed = other.handler("doomed", () => Promise.reject(new other.PermanentError("no")));
    const misfit = other.handler(
      { name: "misfit", output: z.object({ id: z.string() }) },
      () => ({}) as never,
    );
    const undo = other.handler("undo", () => void seen.push("undo"));
    const flow = other.workflow("flow").retry({ initialBackoffMs: 1 }).compensateOnFailure();
    const flows = [
      flow.step(throttled).step(doomed),
      flow.step(misfit, { compensation: undo, leaseMs: 2000 }),
    ] as const;
    const weir = connect(service.grpcAddress);
    weir.worker({ workflows: flows, ...QUIET });

    const run = await weir.dispatch(flows[0], {});
    const ends = (await eventKinds(run)).filter((kind) => /^task(?!Leased|Scheduled)/.test(kind!));
    expect(ends).toEqual(["taskReleased", "taskCompleted", "taskFailed"]);
    expect(sdk.stringifyJson((await run.status()).state)).toBe('{"exact":0.1234567890123456789}');
    await expect(weir.execute(flows[1], {})).rejects.toThrow('output["id"]');
    expect(seen.at(-1)).toBe("undo");
  });

  test("knows this one's errors, each by its own class and its parents' alone", () => {
    class Declined extends other.PermanentError {}
    const { WeirError, BudgetExceededError, RunFailedError, RunCancelledError, PermanentError, ReleaseTask } =
      other;
    const classes = [
      WeirError,
      BudgetExceededError,
      RunFailedError,
      RunCancelledError,
      PermanentError,
      ReleaseTask,
      Declined,
    ];
    const classesOf = (error: unknown) =>
      classes.filter((each) => error instanceof each).map(({ name }) => name);
    expect(
      [
        new sdk.WeirError("internal", ""),
        new sdk.BudgetExceededError("", {} as never),
        new sdk.RunFailedError({} as never),
        new sdk.RunCancelledError({} as never),
        new sdk.PermanentError(),
        new Declined(),
        Object.assign(new Error(), { name: "PermanentError" }),
        null,
      ].map(classesOf),
    ).toEqual([
      ["WeirError"],
      ["WeirError", "BudgetExceededError"],
      ["WeirError", "RunFailedError"],
      ["WeirError", "RunCancelledError"],
      ["PermanentError"],
      ["PermanentError", "Declined"],
      [],
      [],
    ]);
  });
});

describe("a program that esbuild has bundled", () => {
  let settings: Record<string, string>;
  beforeAll(async () => {
    const certificate = await certify("weir");
    const { grpcPort } = await service.replica(showing(certificate));
    settings = { WEIR_ADDRESS: `localhost:${grpcPort}`, CA: certificate.cert };
  });

  test.each([
    ["esm", "main.mjs", false],
    ["esm", "main.mjs", true],
    ["cjs", "main.cjs", true],
  ] as const)("as %s (%s, minified: %s) runs with no packages beside it", async (format, file, minify) => {
    const contents = `
      import { handler, Weir, workflow } from "@weir/sdk";
      import { WorkflowService } from "@weir/sdk/proto";
      async function main() {
        const weir = new Weir({ tls: { ca: process.env.CA } });
        const flow = workflow("bundled").step(handler("greet", () => ({ hello: "world" })));
        weir.worker({ workflows: [flow] });
        await weir.call(WorkflowService.method.listRuns, {});
        console.log((await weir.execute(flow, {})).hello, "require" in globalThis);
        process.exit();
      }
      main();`;
    const folder = temporaryFolder();
    const outfile = join(folder, file);
    buildSync({
      stdin: { contents, resolveDir: ROOT },
      bundle: true,
      platform: "node",
      format,
      minify,
      outfile,
    });
    expect(await runProgram(process.execPath, [file], settings, folder)).toBe("world false\n");
  });
});
