import type { JsonObject } from "@bufbuild/protobuf";
import { expect, test } from "@jest/globals";
import { FailureReason, RunStatus } from "@weir/sdk/proto";
import fc from "fast-check";
import { Network } from "../../../test/network.js";
import { breach, forEach, planOf, range, scenario, start, task } from "../../../test/scenario.js";
import type { LeasedTask } from "../commands/lease.js";
import { lineageUnder } from "../steps/children.js";
import { isNothing } from "./permits.js";

const NEVER = { wait_for_signal: { name: "never" } };

const MOVES: Record<string, (net: Network, n: number, out: LeasedTask[], id: string) => unknown> = {
  lease: (net, n, out, id) => out.push(...net.lease(id, 1 + (n % 3))),
  finish: (net, n, out) => out.splice(n % out.length, 1).forEach((leased) => net.succeed(leased)),
  post: (net) => net.post(),
  settle: (net) => {
    const late = net.messages.splice(0);
    net.settle();
    net.messages.push(...late);
  },
  deliver: ({ messages }, n) => messages.splice(n % messages.length, 1)[0]?.(),
  repeat: ({ messages }, n) => messages[n % messages.length]?.(),
  lose: ({ messages }, n) => messages.splice(n % messages.length, 1),
  pass: (net, n) => net.pass(n * 20),
  pause: (net, n, _out, id) => net.run(id).end ?? net.send(id, { kind: "pause", paused: n % 2 === 0 }),
  cancel: (net, n, _out, id) => n > 10 || (net.run(id).end ?? net.send(id, { kind: "cancel", reason: "" })),
};
const script = fc.array(
  fc.tuple(
    fc.constantFrom(...Object.keys(MOVES), "lease", "lease", "post", "deliver", "repeat"),
    fc.nat(99),
    fc.nat(99),
  ),
  { minLength: 60, maxLength: 120 },
);
const members = fc.array(
  fc.record({ cost: fc.integer({ min: 1, max: 4 }), items: fc.integer({ min: 1, max: 3 }) }),
  {
    minLength: 2,
    maxLength: 4,
  },
);
const planCosting = (cost_units: number) =>
  planOf([forEach({}, { cost_units }), task("last", { cost_units })]);
const sum = (numbers: number[]) => numbers.reduce((a, b) => a + b, 0);
const reserved = (net: Network) => sum(net.members.map(({ work }) => work?.reservedCost ?? 0));
const spent = (net: Network) => sum(net.members.map(({ costUnits }) => costUnits));

/** Plays the script, then lets the runs finish, and then delivers the messages that are left. */
function play(net: Network, ids: string[], moves: [string, number, number][], check: () => void) {
  const out: LeasedTask[] = [];
  for (const [name, n, who] of moves) {
    MOVES[name]!(net, n, out, ids[who % ids.length]!);
    check();
  }
  const late = net.messages.splice(0);
  for (let round = 0; round < 60 && ids.some((id) => !net.run(id).end); round++) {
    for (const leased of out.splice(0)) net.succeed(leased);
    for (const id of ids) {
      net.send(id, { kind: "pause", paused: false });
      out.push(...net.lease(id));
    }
    check();
    net.settle();
    net.pass(100);
  }
  net.settle();
  for (const deliver of late) deliver();
  net.settle();
  expect(ids.filter((id) => !net.run(id).end)).toEqual([]);
  expect(net.ledger.accounts.valuesArray().filter(({ held }) => !isNothing(held))).toEqual([]);
}

test("whatever becomes of messages, a shared limit holds, serves everyone and leaks nothing", () => {
  const limit = fc.record({ tasks: fc.integer({ min: 1, max: 3 }), cost: fc.integer({ min: 4, max: 9 }) });
  fc.assert(
    fc.property(limit, members, script, (caps, runs, moves) => {
      const net = new Network(caps);
      runs.forEach(({ cost, items }, id) => net.add(String(id), planCosting(cost), { items: range(items) }));
      play(net, range(runs.length).map(String), moves, () => {
        expect(sum(net.members.map(({ work }) => work?.leases.size ?? 0))).toBeLessThanOrEqual(caps.tasks);
        expect(reserved(net)).toBeLessThanOrEqual(caps.cost);
      });
      expect(net.members.filter(({ end, claims }) => end?.failure ?? claims.size > 0)).toEqual([]);
      expect(net.ledger.entries.size).toBe(0);
    }),
    { seed: 1, numRuns: 80 },
  );
});

/** A root that has started this many runs, which the test adds under the lineage that is returned. */
function tree(budget: JsonObject, count: number) {
  const net = new Network();
  const definition = { name: "child", steps: [start()] };
  net.add("root", planOf({ budget, steps: [start({ definition }), NEVER] }), { items: range(count) });
  net.settle();
  net.send("root", { kind: "childrenCreated", sequence: net.run("root").start!.sequence });
  return { net, parent: lineageUnder(net.run("root")) };
}

test("whatever becomes of messages, a tree keeps its budget, and refuses only what does not fit", () => {
  fc.assert(
    fc.property(fc.nat(30), members, script, (most, runs, moves) => {
      const { net, parent } = tree({ max_tree_cost_units: most }, runs.length);
      runs.forEach(({ cost, items }, id) =>
        net.add(String(id), planCosting(cost), { items: range(items) }, parent),
      );
      play(net, range(runs.length).map(String), moves, () =>
        expect(spent(net) + reserved(net)).toBeLessThanOrEqual(most),
      );
      expect(net.ledger.accounts.get("root")?.spent.cost).toBe(spent(net));
      runs.forEach(({ cost }, id) => {
        if (net.run(String(id)).end?.failure) expect(spent(net) + cost).toBeGreaterThan(most);
      });
    }),
    { seed: 1, numRuns: 80 },
  );
});

test("a late acknowledgement does not make a ledger keep a statement that was filed again", () => {
  const net = new Network({ tasks: 1 });
  net.add("a", planOf([task("a")]), {});
  net.lease("a");
  net.post();
  const file = net.messages.pop()!;
  file();
  net.post();
  net.messages.pop()!();
  const acknowledge = net.messages.pop()!;
  net.succeed(net.lease("a")[0]!);
  net.settle();
  file();
  acknowledge();
  net.settle();
  expect(net.ledger.entries.size).toBe(0);
});

test("a costly task is not overtaken, and a permit that no worker uses goes back", () => {
  const net = new Network({ cost: 4 });
  [1, 4, 1].forEach((cost_units, id) => net.add(String(id), planOf([task("a", { cost_units })]), {}));
  for (const { id } of net.members) {
    net.lease(id);
    net.settle();
  }
  expect(net.lease("2")).toEqual([]);
  net.pass(1000);
  net.settle();
  expect([net.lease("0").length, net.lease("1").length]).toEqual([0, 1]);
});

test("a rate holds over time, and saves nothing up while idle", () => {
  const net = new Network({ tasksPerSecond: 2 });
  net.add("a", planOf([forEach()]), { items: range(50) });
  net.pass(3_600_000);
  const counts = range(100).map(() => {
    net.lease("a");
    net.settle();
    const { length } = net.lease("a");
    net.pass(100);
    return length;
  });
  expect([Math.max(...counts), sum(counts)]).toEqual([1, 21]);
});

test("a tree counts the reported cost of a task that was planned to be free", () => {
  const { net, parent } = tree({ max_tree_cost_units: 5 }, 1);
  net.add("a", planOf([task("a", { cost_units: 0 })]), {}, parent);
  net.succeed(net.lease("a")[0]!, 3);
  net.settle();
  expect(net.ledger.accounts.get("root")?.spent.cost).toBe(3);
});

test("a run that alone is past its tree's limit fails at once", () => {
  const spender = () => scenario([task("a"), NEVER]).work({}, 5);
  expect(spender().setBudget({ maxTreeCostUnits: 5 }).failure).toBeUndefined();
  expect(spender().setBudget({ maxTreeCostUnits: 4 }).breach).toEqual(breach("max_tree_cost_units", 4, 5));
});

test("without a budget, a tree reaches 100,000 runs and no more", () => {
  const { net, parent } = tree({}, 11);
  const ends = [...range(9).map(() => 10_000), 9988, 1].map((count, id) => {
    net.add(String(id), planOf([start()]), { items: range(count) }, parent);
    net.settle();
    return net.run(String(id)).end;
  });
  expect(ends.slice(0, -1).filter(Boolean)).toEqual([]);
  expect(ends.at(-1)).toMatchObject({
    status: RunStatus.FAILED,
    failure: { reason: FailureReason.CEILING_REACHED },
  });
});
