import { execFile } from "node:child_process";
import { join } from "node:path";
import { beforeAll, expect, test } from "@jest/globals";

const ROOT = join(__dirname, "../../..");
const LIMIT_MS = 300_000;

/** In a process of its own, as jest's sandbox slows it several times over. */
function node(...args: string[]) {
  return new Promise<{ passed: boolean; output: string }>((resolve) => {
    execFile(
      process.execPath,
      args,
      { cwd: ROOT, maxBuffer: 2 ** 26, timeout: LIMIT_MS },
      (error, stdout, stderr) => {
        resolve({ passed: !error, output: stdout + stderr });
      },
    );
  });
}

const simulate = (...args: string[]) => node("verification/simulation/dist/main.js", ...args);

beforeAll(async () => {
  expect(await node("node_modules/typescript/bin/tsc", "-b", "verification/simulation")).toEqual({
    passed: true,
    output: "",
  });
}, LIMIT_MS);

test(
  "the guarantees hold through every kind of fault",
  async () => {
    const { passed, output } = await simulate("--seeds", "100");
    expect(output).toMatch(/^100 seeds .* all passed$/m);
    expect(passed).toBe(true);
    const faults = [
      "crashes",
      "shutdowns",
      "pauses",
      "outages",
      "writes refused",
      "clock jumps",
      "writes applied late",
      "changes lost",
    ];
    for (const what of [
      ...faults,
      "dead workers",
      "stale results",
      "snapshots",
      "runRetried",
      "workflowsStarted",
      "gateAnswered",
      "undoEnded",
      "wantAnswered",
      "deadlocks",
      "deletions",
      "lateResult",
      "lateCost",
      "unknown outcomes undone",
      "steps replayed",
      "suspensions",
      "chunksRetracted",
      "handlerChildStarted",
    ])
      expect(output).toMatch(new RegExp(`^ *[1-9]\\d* ${what}$`, "m"));
  },
  LIMIT_MS,
);

test(
  "a planted bug is caught, and its seed alone fails in just the same way",
  async () => {
    const plant = ["--plant", "resend-assumes-loss"];
    const search = await simulate(...plant, "--seeds", "30");
    expect(search.passed).toBe(false);
    // The last one, which ran after others in its process. The line holds a digest of all that happened.
    const [line, seed] = [...search.output.matchAll(/^seed (\d+) \(\w+\) failed .*$/gm)].at(-1)!;
    const replay = await simulate(...plant, "--seed", seed!);
    expect(replay.passed).toBe(false);
    expect(replay.output).toContain(line);
  },
  LIMIT_MS,
);
