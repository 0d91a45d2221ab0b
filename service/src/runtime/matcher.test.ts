import { setImmediate as turn } from "node:timers/promises";
import { expect, test } from "@jest/globals";
import type { Run } from "../engine/run.js";
import type { Context } from "./context.js";
import { laneOf } from "./head.js";
import { nodeHost } from "./host.js";
import { Matcher } from "./matcher.js";

const LANE = laneOf("default", "default", "work");
const aged = (createdUs: number) => ({ priority: 0, createdUs });

/** A poll whose claim the store has not yet answered. */
async function duringClaim() {
  const claims: (() => void)[] = [];
  const leased: string[] = [];
  const store = {
    async claimQueued(_lane: string, _untilMs: number, limit: number) {
      if (limit > 0) await new Promise<void>((resolve) => claims.push(resolve));
      return { runs: limit > 0 ? [{ runId: "claimed", ...aged(5) }] : [], next: aged(9) };
    },
  };
  const context = { store, host: nodeHost, clock: { nowMs: () => 0 } } as unknown as Context;
  const matcher: Matcher = new Matcher(context, {
    enqueue: (address) => leased.push(address),
    limited: () => undefined,
    async adopt(runIds) {
      for (const id of runIds) {
        const run = { id, origin: { namespace: "default", createdUs: 5 }, plan: { priority: 0 } };
        matcher.offer(run as Run, [{ queue: "default", handler: "work", count: 1, bytesEach: 1 }]);
      }
    },
  });
  const costs = new Map([["work", 1]]);
  const poll = matcher.open(
    { namespace: "default", queue: "default", workerId: "w", costs, maxTasks: 1 },
    true,
  );
  while (claims.length === 0) await turn();
  async function finishClaim() {
    claims[0]!();
    await turn();
    return leased;
  }
  return { matcher, poll, finishClaim };
}

test("a poll whose time ends during a slow claim still takes what it claimed", async () => {
  const { poll, finishClaim } = await duringClaim();
  poll.close();
  expect(await finishClaim()).toEqual(["claimed"]);
  expect(poll.closed).toBe(true);
});

test("a poll takes what it claimed, though an older run was listed during the claim", async () => {
  const { matcher, finishClaim } = await duringClaim();
  matcher.listed(LANE, aged(1));
  expect(await finishClaim()).toEqual(["claimed"]);
});
