import { setImmediate as settled } from "node:timers/promises";
import { expect, test } from "@jest/globals";
import { range, scenario, START_MS } from "../../test/scenario.js";
import type { Context } from "./context.js";
import type { Chores } from "./duty.js";
import type { Head } from "./head.js";
import type { Journal } from "./journal.js";
import { Keeper } from "./keeper.js";
import type { Matcher } from "./matcher.js";
import type { Runs } from "./runs.js";

test.each([
  ["small runs linger", 1000, 0],
  ["runs that take too much memory together rest at once", 1_000_000, 100],
])("%s", async (_name, stateBytes, resting) => {
  const { run } = scenario([{ wait_for_signal: { name: "go" } }], { doc: "x".repeat(stateBytes) });
  const rested: Head[] = [];
  const runs = { rest: (head: Head) => new Promise(() => rested.push(head)) } as Runs;
  const context = { clock: { nowMs: () => START_MS } } as Context;
  const keeper = new Keeper(context, runs, {} as Journal, {} as Matcher, { offer() {} } as unknown as Chores);
  const heads = range(100).map(
    (id) => ({ run: { ...run, id: String(id) }, position: 1, timeMs: START_MS }) as Head,
  );
  for (const head of heads) keeper.committed(head, false);
  keeper.settleRipe();
  await settled();
  expect(rested).toHaveLength(resting);
  for (const head of heads) keeper.caughtUp({ ...head, deleted: true });
  expect(keeper.overweight).toBe(false);
});
