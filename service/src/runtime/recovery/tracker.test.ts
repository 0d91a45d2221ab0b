import { setImmediate as settled } from "node:timers/promises";
import { expect, test } from "@jest/globals";
import { range, scenario, START_MS } from "../../../test/scenario.js";
import type { Revision } from "../commit/revision.js";
import type { Runs } from "../commit/runs.js";
import type { Context } from "../support/context.js";
import { Tracker, type TrackerParts } from "./tracker.js";

test.each([
  ["small runs linger", 1000, 0],
  ["runs that take too much memory together rest at once", 2_000_000, 100],
])("%s", async (_name, stateBytes, resting) => {
  const { run } = scenario([{ wait_for_signal: { name: "go" } }], { doc: "x".repeat(stateBytes) });
  const rested: Revision[] = [];
  const runs = { rest: (revision: Revision) => new Promise(() => rested.push(revision)) } as Runs;
  const context = { clock: { nowMs: () => START_MS } } as Context;
  const tracker = new Tracker(context, { runs, effects: { offer() {} } } as unknown as TrackerParts);
  const revisions = range(100).map(
    (id) => ({ run: { ...run, id: String(id) }, position: 1, timeMs: START_MS }) as Revision,
  );
  for (const revision of revisions) tracker.committed(revision, { rests: false, reminds: false }, undefined);
  tracker.review();
  await settled();
  expect(rested).toHaveLength(resting);
  for (const revision of revisions) tracker.caughtUp({ ...revision, deleted: true });
  expect(tracker.overweight).toBe(false);
});
