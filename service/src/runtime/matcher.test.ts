import { setImmediate as turn } from "node:timers/promises";
import { expect, test } from "@jest/globals";
import type { Run } from "../engine/run.js";
import type { Cancellation } from "./cancellation.js";
import type { Context } from "./context.js";
import { laneOf } from "./head.js";
import { nodeHost } from "./host.js";
import { Matcher } from "./matcher.js";
import { Presence } from "./presence.js";
import type { Runs } from "./runs.js";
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

function contextWith(store: object) {
  return { store, host: nodeHost, clock: { nowMs: () => 0 } } as unknown as Context;
}

function offer(matcher: Matcher, id: string) {
  const run = { id, origin: { namespace: "default", createdUs: 5 }, plan: { priority: 0 } };
  matcher.offer(run as Run, [{ queue: "default", handler: "work", count: 1, bytesEach: 1 }]);
}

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
  const matcher: Matcher = new Matcher(contextWith(store), {
    enqueue: (address) => leased.push(address),
    limited: () => undefined,
    adopt: async (runIds) => runIds.forEach((id) => offer(matcher, id)),
  });
  const poll = matcher.open(REQUEST, true);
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

test("a report leases the task that its commit makes ready, though the store was read before that", async () => {
  const leased: string[] = [];
  const context = contextWith({ claimQueued: async () => ({ runs: [] }) });
  const matcher = new Matcher(context, {
    enqueue: (address) => leased.push(address),
    adopt: async () => {},
    limited: () => undefined,
  });
  let commit!: (done: object) => void;
  const runs = { submit: () => new Promise((resolve) => (commit = resolve)) } as unknown as Runs;
  const report = {
    token: { runId: "run", sequence: 1, item: 0 },
    result: { kind: "output", json: "{}" },
  } as const;
  void new Workers(context, runs, matcher, new Presence(context)).report(
    "default",
    [report],
    REQUEST,
    {} as Cancellation,
  );
  for (let turns = 0; turns < 5; turns++) await turn();
  offer(matcher, "run");
  commit({ answer: "applied" });
  await turn();
  expect(leased).toEqual(["run"]);
});
