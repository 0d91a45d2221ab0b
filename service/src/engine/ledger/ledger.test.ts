import type { JsonObject } from "@bufbuild/protobuf";
import { afterEach, describe, expect, test } from "@jest/globals";
import { FailureReason, RunStatus } from "@weir/sdk/proto";
import fc from "fast-check";
import { Network } from "../../../test/network.js";
import { breach, forEach, planOf, range, scenario, start, task } from "../../../test/scenario.js";
import type { LeasedTask } from "../commands/lease.js";
import { reservedCost } from "../model/cost.js";
import { isNothing } from "../model/permits.js";
import { lineageUnder } from "../steps/children.js";
import { LEDGER_BOUNDS } from "./granting.js";

const NEVER = { wait_for_signal: { name: "never" } };

const USUAL = { ...LEDGER_BOUNDS };
/** So small that two or three runs are paged out and forgotten. */
const TINY = { line: 1, page: 1, idle: 1 };
const bounds = fc.constantFrom(USUAL, TINY);
afterEach(() => void Object.assign(LEDGER_BOUNDS, USUAL));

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
const reserved = (net: Network) => sum(net.members.map(reservedCost));
const spent = (net: Network) => sum(net.members.map(({ usage: { costUnits } }) => costUnits));

/** Plays the script, then lets the runs finish, and then delivers the messages that are left. */
function play(net: Network, ids: string[], moves: [string, number, number][], check: () => void) {
  const out: LeasedTask[] = [];
  for (const [name, n, who] of moves) {
    MOVES[name]!(net, n, out, ids[who % ids.length]!);
    check();
  }
  const late = net.messages.splice(0);
  for (let round = 0; round < 60 && (out.length > 0 || ids.some((id) => !net.run(id).end)); round++) {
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
    fc.property(limit, members, script, bounds, (caps, runs, moves, small) => {
      Object.assign(LEDGER_BOUNDS, small);
      const net = new Network(caps);
      runs.forEach(({ cost, items }, id) => net.add(String(id), planCosting(cost), { items: range(items) }));
      play(net, range(runs.length).map(String), moves, () => {
        expect(
          sum(net.members.flatMap(({ attempts }) => attempts.loads.map(({ tasks }) => tasks))),
        ).toBeLessThanOrEqual(caps.tasks);
        expect(reserved(net)).toBeLessThanOrEqual(caps.cost);
      });
      expect(net.members.filter(({ end, memberships: claims }) => end?.failure ?? claims.size > 0)).toEqual(
        [],
      );
      expect(net.ledger.entries.size).toBe(0);
    }),
    { seed: 1, numRuns: 160 },
  );
});

/** A root that has started this many runs, which the test adds under the lineage that is returned. */
function tree(budget: JsonObject, count: number) {
  const net = new Network();
  const definition = { name: "child", steps: [start()] };
  net.add("root", planOf({ budget, steps: [start({ definition }), NEVER] }), { items: range(count) });
  net.settle();
  net.send("root", { kind: "childrenCreated", sequence: net.run("root").progress.start!.sequence });
  return { net, parent: lineageUnder(net.run("root")) };
}

test("whatever becomes of messages, a tree keeps its budget, and refuses only what does not fit", () => {
  fc.assert(
    fc.property(fc.nat(30), members, script, bounds, (most, runs, moves, small) => {
      Object.assign(LEDGER_BOUNDS, small);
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
    { seed: 1, numRuns: 160 },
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
  net.succeed(net.obtain("a")[0]!, 3);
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

describe("a tree learns what its tasks cost", () => {
  test("from one member for all the others", () => {
    const { net, parent } = tree({ max_tree_cost_units: 1000 }, 250);
    const ids = range(250).map(String);
    for (const id of ids) net.add(id, planOf([task("a")]), {}, parent);
    for (let out = net.obtain(...ids); out.length > 0; out.push(...net.obtain(...ids)))
      net.succeed(out.shift()!, 100);
    expect([spent(net), net.ledger.accounts.get("root")?.spent.cost]).toEqual([1600, 1600]);
    expect(ids.filter((id) => net.run(id).end?.failure?.breach)).toHaveLength(250 - 16);
  });

  test("and meanwhile serves other handlers", () => {
    const { net, parent } = tree({ max_tree_cost_units: 1000 }, 21);
    for (const id of range(21)) net.add(String(id), planOf([task(id < 20 ? "a" : "b")]), {}, parent);
    const handlers = net.obtain(...range(21).map(String)).map(({ plan }) => plan.handler);
    expect(handlers.join("")).toBe(`${"a".repeat(16)}b`);
  });

  test("and stops a handler whose reports have taken it over its limit", () => {
    const { net, parent } = tree({ max_tree_cost_units: 500 }, 1);
    net.add("a", planOf([task("a")]), {}, parent);
    const [{ item, sequence }] = net.obtain("a") as [LeasedTask];
    const endAfter = (costUnits: number) => {
      net.send("a", { kind: "reportCost", item, sequence, costUnits });
      net.settle();
      return net.run("a").end?.failure?.breach;
    };
    expect([endAfter(500), endAfter(501)]).toEqual([undefined, breach("max_tree_cost_units", 500, 501)]);
  });
});

describe("a ledger stays small", () => {
  test("however many runs its tree has had, and still counts what they spend later", () => {
    Object.assign(LEDGER_BOUNDS, { idle: 5 });
    const { net, parent } = tree({ max_tree_cost_units: 1000 }, 100);
    const plan = planOf({
      budget: { max_tree_cost_units: 3 },
      steps: [task("a"), { wait_for_signal: { name: "go" } }, { task: { handler: "a" } }],
    });
    const ids = range(100).map(String);
    for (const id of ids) {
      net.add(id, plan, {}, parent);
      net.succeed(net.obtain(id)[0]!, 2);
      net.settle();
    }
    expect(Math.max(net.ledger.entries.size, net.ledger.accounts.size)).toBeLessThanOrEqual(11);
    net.send("0", { kind: "signal", name: "go", data: "{}", signalId: "" });
    expect([net.obtain("0"), net.run("0").end?.failure?.breach]).toEqual([
      [],
      breach("max_tree_cost_units", 3, 4),
    ]);
    expect(net.ledger.accounts.get("root")?.spent.cost).toBe(200);
  });

  test("and a statement that comes again after its member was forgotten counts once", () => {
    Object.assign(LEDGER_BOUNDS, TINY);
    const { net, parent } = tree({ max_tree_cost_units: 100 }, 4);
    const slow = range(4)
      .map(String)
      .flatMap((id) => {
        net.add(id, planOf([task("a")]), {}, parent);
        net.succeed(net.obtain(id)[0]!, 5);
        net.post();
        const copies = [...net.messages];
        net.settle();
        return copies;
      });
    net.messages.push(...slow);
    net.settle();
    expect(net.ledger.accounts.get("root")?.spent.cost).toBe(20);
  });

  test("however long its line is, which it still serves in order", () => {
    Object.assign(LEDGER_BOUNDS, { line: 8, page: 4 });
    const net = new Network({ tasks: 0 });
    const ids = range(60).map(String);
    for (const id of ids) net.add(id, planOf([task("a")]), {});
    net.obtain(...ids.toSorted());
    expect(net.ledger.entries.size).toBeLessThan(12);
    net.caps = { tasks: 1 };
    net.tell({ kind: "file", caps: net.caps });
    const served = ids.flatMap(() =>
      net.obtain(...ids).map((leased) => {
        net.succeed(leased);
        return leased.runId;
      }),
    );
    expect(served).toEqual(ids);
  });
});
