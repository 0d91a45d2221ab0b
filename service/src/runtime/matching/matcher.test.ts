import { setImmediate as turn } from "node:timers/promises";
import { expect, test } from "@jest/globals";
import type { Run } from "../../engine/model/run.js";
import { laneOf } from "../commit/lanes.js";
import type { Runs } from "../commit/runs.js";
import type { History } from "../queries/history.js";
import type { Cancellation } from "../support/cancellation.js";
import type { Context } from "../support/context.js";
import { nodeHost } from "../support/host.js";
import { Matcher } from "./matcher.js";
import { Poll } from "./poll.js";
import { Presence } from "./presence.js";
import { Workers } from "./workers.js";

const LANE = laneOf("default", "default", "work");
const aged = (createdUs: number) => ({ priority: 0, createdUs });
const REQUEST = {
  namespace: "default",
  queue: "default",
  workerId: "w",
  costs: new Map([["work", 1]]),
  maxTasks: 1,
};

function matcherWith(store: object) {
  const leased: string[] = [];
  const context = { store, host: nodeHost, clock: { nowMs: () => 0 } } as unknown as Context;
  const offer = (id: string) => {
    const run = { id, origin: { namespace: "default", createdUs: 5 }, plan: { priority: 0 } };
    matcher.offer(run as Run, [
      { queue: "default", handler: "work", suspect: false, count: 1, bytesEach: 1 },
    ]);
  };
  const matcher: Matcher = new Matcher(context, {
    enqueue: (address) => leased.push(address),
    limited: () => undefined,
    adopt: async (runs) => void runs.forEach(({ runId }) => offer(runId)),
  });
  return { context, matcher, leased, offer };
}

async function someTurns() {
  for (let turns = 0; turns < 5; turns++) await turn();
}

/** A poll whose claim the store has not yet answered. */
async function duringClaim() {
  const claims: (() => void)[] = [];
  const { matcher, leased } = matcherWith({
    listedLanes: async () => [LANE],
    async claimQueued(_lane: string, _untilMs: number, limit: number) {
      if (limit > 0) await new Promise<void>((resolve) => claims.push(resolve));
      return { runs: limit > 0 ? [{ runId: "claimed", ...aged(5) }] : [], next: aged(9) };
    },
  });
  const poll = new Poll(matcher, REQUEST);
  while (claims.length === 0) await turn();
  async function finishClaim() {
    await someTurns();
    claims[0]!();
    await someTurns();
    return leased;
  }
  return { matcher, poll, finishClaim };
}

test("a poll whose time ends during a slow claim still takes what it claimed", async () => {
  const { poll, finishClaim } = await duringClaim();
  poll.stopWaiting();
  expect(await finishClaim()).toEqual(["claimed"]);
});

test("a poll takes what it claimed, though an older run was listed during the claim", async () => {
  const { matcher, finishClaim } = await duringClaim();
  matcher.listed(LANE, aged(1));
  expect(await finishClaim()).toEqual(["claimed"]);
});

test("a report leases the task that its commit makes ready, though the store was read before that", async () => {
  const { context, matcher, leased, offer } = matcherWith({ listedLanes: async () => [] });
  let commit!: (done: object) => void;
  const runs = { submit: () => new Promise((resolve) => (commit = resolve)) } as unknown as Runs;
  const report = {
    token: { runId: "run", sequence: 1, item: 0 },
    result: { kind: "output", json: "{}" },
  } as const;
  const workers = new Workers(context, runs, matcher, new Presence(context), {} as History);
  void workers.report("default", [report], REQUEST, {} as Cancellation);
  await someTurns();
  offer("run");
  commit({ answer: "applied", revision: { run: {} } });
  await someTurns();
  expect(leased).toEqual(["run"]);
});

test("idle workers cost one query for each queue, however many handlers they serve", async () => {
  let queries = 0;
  const { matcher } = matcherWith({ listedLanes: async () => (queries++, []) });
  const costs = new Map(Array.from({ length: 100 }, (_, index) => [`handler ${index}`, 0]));
  for (const queue of ["a", "a", "b"]) new Poll(matcher, { ...REQUEST, queue, costs });
  await someTurns();
  await matcher.recheck();
  expect(queries).toBe(4);
});
