import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, describe, expect, test } from "@jest/globals";
import { ROOT, type Service, startService, stubs } from "../../../../integration-tests/support/index.js";
import { findLanguages } from "../../languages.js";
import { define, historyOf } from "../../support/workflows.js";

const python = findLanguages().find(({ name }) => name === "python");

(python ? describe : describe.skip)("a Python program", () => {
  let service: Service;
  beforeAll(async () => {
    service = await startService();
  });

  /** Resolves with what it printed, if it exits by itself with 0. */
  async function run(program: string, ...args: string[]): Promise<string> {
    const env = { ...python?.env, WEIR_ADDRESS: service.grpcAddress };
    const words = [join(ROOT, "verification/conformance/drivers/python/programs", program), ...args];
    const interpreter = join(ROOT, "sdk-python/dist/venv/bin/python");
    return (await promisify(execFile)(interpreter, words, { env, timeout: 40_000 })).stdout;
  }

  test.each(["a worker that is running", "a client that is open", "a client that is closed"])(
    "works in a forked child and in its parent, which had %s",
    async (before) => {
      expect(await run("forking.py", before)).toBe("new 0\ninherited 0\nidle 0\n");
    },
  );

  test.each([
    ["after a stop, though a plain handler hangs", "plain", "taskReleased"],
    ["after a stop, though an async handler ignores every cancellation", "asyncio", "taskReleased"],
    ["without a stop, once its handlers have finished", "unstopped", "taskCompleted"],
    ["when a handler's sub-task ends its event loop", "sub-task", "taskLeased"],
  ])("exits %s", async (_when, way, event) => {
    const name = await define(service, { task: { handler: "act" } });
    const started = await stubs(service).workflows.dispatch({
      target: { case: "workflow", value: { name } },
    });
    await run("exiting.py", way, name);
    const kinds = (await historyOf(service, started.run?.id ?? "")).map(({ kind }) => kind.case);
    expect(kinds).toContain(event);
    expect(kinds).not.toContain("taskFailed");
  });

  test.each([
    ["plain handlers that compute", "plain 100 0.05 2"],
    ["async handlers that block", "async 25 0.2 2"],
    ["an async handler that blocks for longer than its lease", "async 1 3 1"],
  ])("loses no lease to %s", async (_what, args) => {
    expect(await run("blocking.py", ...args.split(" "))).toBe("0\n");
  });
});
