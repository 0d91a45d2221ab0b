import { expect, test } from "@jest/globals";
import { addressOf } from "../../engine/support/ids.js";
import { Cache } from "../support/cache.js";
import type { Context } from "../support/context.js";
import { TIMING } from "../support/timing.js";
import { Appender } from "./appender.js";
import type { Journal } from "./journal.js";
import { type TurnHooks, Turns } from "./turns.js";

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
  const turns = new Turns(
    context,
    new Cache(context.host),
    { load: async () => undefined } as unknown as Journal,
    {} as Appender,
    {} as TurnHooks,
  );
  const id = "a".repeat(40);
  turns.giveWay(id);
  databaseMs -= 3_600_000;
  await new Promise((done, fail) => turns.enqueue(addressOf(id), { done, fail }));
  expect(pauses).toEqual([TIMING.yieldMs]);
});
