import { expect, test } from "@jest/globals";
import { Cache } from "./cache.js";
import type { Context } from "./context.js";
import { byId } from "./jobs.js";
import type { Journal } from "./journal.js";
import { Runs, type TurnHooks } from "./runs.js";
import { TIMING } from "./timing.js";

test("giving way on a run lasts no longer when the database's clock is set back", async () => {
  let databaseMs = 2e12;
  const pauses: number[] = [];
  const host = {
    monotonicMs: () => 1,
    setTimer(delayMs: number, callback: () => void) {
      pauses.push(delayMs);
      callback();
    },
  };
  const context = { host, clock: { nowMs: () => databaseMs } } as Context;
  const runs = new Runs(
    context,
    new Cache(context.host),
    { load: async () => undefined } as unknown as Journal,
    {} as TurnHooks,
  );
  const id = "a".repeat(40);
  runs.giveWay(id);
  databaseMs -= 3_600_000;
  await runs.read(byId(undefined, id));
  expect(pauses).toEqual([TIMING.yieldMs]);
});
