import { describe, expect, test } from "@jest/globals";
import { WaitMode, WaitType } from "@weir/sdk/proto";
import { range, scenario, type Scenario, start, task } from "../../../test/scenario.js";
import { sightingOf } from "../model/progress/dependencies.js";

const ANY = { mode: "WAIT_MODE_ANY" };
const TWO = { mode: "WAIT_MODE_QUORUM", quorum: 2 };
const UNKNOWN = "f".repeat(40);

const live = () => scenario([task("work")]);
const trio = () => [live(), live(), live()] as const;
const idsOf = (runs: readonly Scenario[]) => runs.map(({ id }) => id);
const waiterOn = (runs: readonly Scenario[], fields = {}) =>
  scenario([{ wait_for_workflows: { run_ids: idsOf(runs), ...fields } }]).look();
const fromState = (ids: unknown, fields = {}) =>
  scenario([{ wait_for_workflows: { state_key: "ids", ...fields } }], { ids }).look();

function failed(s: Scenario) {
  s.fail(s.take());
  return s;
}

describe("one run", () => {
  test("is waited for without a worker, and its state goes under result_key", () => {
    const a = live();
    const s = scenario([{ wait_for_workflow: { run_id: a.id, result_key: "a" } }]).look();
    expect([s.status, s.owed.offers]).toEqual(["WAITING_FOR_WORKFLOWS", []]);
    expect(s.wait).toMatchObject({ type: WaitType.WORKFLOW, members: { all: [a.id] } });
    expect(s.hear(a.work({ v: 1 })).state).toEqual({ a: { v: 1 } });
    expect(s.run.usage).toMatchObject({ transitions: 1, costUnits: 0 });
  });

  test("that has completed lets the waiter straight on, and is merged without result_key", () => {
    const { id } = live().work({ v: 1 });
    const s = scenario([{ wait_for_workflow: { state_key: "id" } }], { id, v: 0 }).look();
    expect([s.status, s.state]).toEqual(["COMPLETED", { id, v: 1 }]);
  });

  test("cannot be several", () => {
    const s = scenario([{ wait_for_workflow: { state_key: "id" } }], { id: idsOf(trio()) });
    expect(s.failure).toContain("needs one run id");
  });
});

describe("all", () => {
  test("merges in the order of the list, not of completion", () => {
    const [a, b, c] = trio();
    const s = waiterOn([a, b, c]).hear(c.work({ v: "c" }), b.work({ v: "b", b: 1 }));
    expect(s.status).toBe("WAITING_FOR_WORKFLOWS");
    expect(s.hear(a.work({ v: "a" })).state).toEqual({ v: "c", b: 1 });
  });

  test("stores a map by id, even for one id, and counts a repeated id once", () => {
    const a = live().work({ v: 1 });
    expect(waiterOn([a, a], { result_key: "r" }).state).toEqual({ r: { [a.id]: { v: 1 } } });
    expect(fromState(a.id, { result_key: "r" }).state.r).toEqual({ [a.id]: { v: 1 } });
    expect(fromState([a.id, a.id], TWO).failure).toContain("needs 2 to complete, but has 1");
  });

  test.each([
    ["fails", failed],
    ["is cancelled", (s: Scenario) => s.cancel()],
  ])("fails, and fails its own waiters, when a dependency %s", (_how, end) => {
    const [a, b] = trio();
    const s = waiterOn([a, b]);
    const next = waiterOn([s]);
    expect(s.hear(end(b)).failure).toBe(
      `DEPENDENCY_FAILED: 1 of 2 dependencies failed or were cancelled: ${b.id}`,
    );
    expect(s.run.end?.failure?.dependencyIds).toEqual([b.id]);
    expect(next.hear(s).run.end?.failure?.dependencyIds).toEqual([s.id]);
  });
});

describe("any", () => {
  test("takes the first to complete", () => {
    const [a, b, c] = trio();
    const s = waiterOn([a, b, c], { ...ANY, result_key: "r" }).hear(failed(a), c.work({ v: "c" }));
    expect(s.state).toEqual({ r: { [c.id]: { v: "c" } } });
  });

  test("takes the first in the list, of several that have completed", () => {
    const [a, b, c] = trio();
    c.work({ c: 1 });
    b.work({ b: 1 });
    expect(waiterOn([a, b, c], ANY).state).toEqual({ b: 1 });
  });

  test("fails only when all have ended without one completing", () => {
    const [a, b] = trio();
    const s = waiterOn([a, b], ANY).hear(failed(a));
    expect(s.status).toBe("WAITING_FOR_WORKFLOWS");
    expect(s.hear(b.cancel()).run.end?.failure?.dependencyIds).toEqual([a.id, b.id]);
  });
});

describe("quorum", () => {
  test("shows how each member stands, and resumes when enough have completed", () => {
    const [a, b, c] = trio();
    const s = waiterOn([a, b, c], TWO).hear(a.work({ a: 1 }), failed(b));
    expect(s.wait).toMatchObject({ mode: WaitMode.QUORUM, quorum: 2, members: { matched: 1, failed: 1 } });
    expect(idsOf([a, b, c]).map((id) => s.wait?.members?.standing(id))).toEqual([
      "matched",
      "failed",
      "remaining",
    ]);
    expect(s.hear(c.work({ c: 1 })).state).toEqual({ a: 1, c: 1 });
  });

  test("takes all that are complete at that moment", () => {
    const runs = trio().map((run, index) => run.work({ [index]: true }));
    expect(waiterOn(runs, TWO).state).toEqual({ 0: true, 1: true, 2: true });
  });

  test("fails when too few are left", () => {
    const [a, b, c] = trio();
    expect(waiterOn([a, b, c], TWO).hear(failed(a), failed(b)).failure).toMatch(/^DEPENDENCY_FAILED: 2 of 3/);
  });

  test("counts a retried dependency as active again", () => {
    const [a, b, c] = trio();
    const s = waiterOn([a, b, c], TWO).hear(failed(a)).hear(a.retry()).hear(failed(b));
    expect(s.status).toBe("WAITING_FOR_WORKFLOWS");
    expect(s.hear(a.work(), c.work()).status).toBe("COMPLETED");
  });
});

describe("news", () => {
  test("changes nothing if it comes twice, late, or about a stranger", () => {
    const [a, b, c] = trio();
    const s = waiterOn([a, b], ANY).hear(failed(a));
    const late = sightingOf(a.run);
    const { sequence } = s.hear(a.retry()).run;
    s.hear(a, c.work()).send({ kind: "news", sighting: late });
    expect([s.run.sequence, s.wait?.members?.failed]).toEqual([sequence, 0]);
  });

  test("of a failure does not fail the wait if the dependency was retried since", () => {
    const a = live();
    const s = waiterOn([a]);
    s.send({ kind: "news", sighting: sightingOf(failed(a).run) });
    a.retry();
    // The retry may have closed a cycle, so one more look is owed, and then none.
    expect([s.look().status, s.owed.effects.includes("look")]).toEqual(["WAITING_FOR_WORKFLOWS", true]);
    expect([s.look().status, s.owed.effects.includes("look")]).toEqual(["WAITING_FOR_WORKFLOWS", false]);
  });

  test("of a retry outranks an older look, and a look for an earlier wait is ignored", () => {
    const a = failed(live());
    const old = { kind: "look", sightings: [sightingOf(a.run)], missingIds: [] } as const;
    const s = scenario([{ wait_for_workflow: { run_id: a.id } }]);
    const { epoch } = s.run.progress.wait!;
    s.look()
      .retry()
      .send({ ...old, epoch });
    expect(s.status).toBe("WAITING_FOR_WORKFLOWS");
    s.hear(a.retry()).send({ ...old, epoch: s.run.progress.wait!.epoch });
    expect(s.status).toBe("WAITING_FOR_WORKFLOWS");
  });
});

describe("ids from the state", () => {
  test("an empty list satisfies all, and fails the other modes", () => {
    expect(fromState([], { result_key: "r" }).state.r).toEqual({});
    expect(fromState([], ANY).failure).toMatch(/^INVALID_STATE/);
    expect(fromState([], TWO).failure).toMatch(/^INVALID_STATE/);
  });

  test.each([
    [undefined, "the state has no such key"],
    [null, "it holds null"],
    [12, "it holds a number"],
    [[12, 18], "lists a number, but a run id is a string"],
    ["", 'no run in this namespace has the id ""'],
    [["typo"], 'has the id "typo"'],
    [UNKNOWN, `has the id "${UNKNOWN}"`],
  ])("%j fails the run", (ids, problem) => {
    const { failure } = fromState(ids);
    expect(failure).toMatch(/^INVALID_STATE/);
    expect(failure).toContain(problem);
  });

  test("an unknown id fails even a wait that the others satisfy", () => {
    expect(fromState([live().work().id, UNKNOWN], ANY).run.end?.failure?.dependencyIds).toEqual([UNKNOWN]);
  });

  test("a run's own id fails a wait that cannot end without it", () => {
    const onItself = (fields = {}) => {
      const s = scenario([task("plan"), { wait_for_workflows: { state_key: "ids", ...fields } }]);
      return s.work({ ids: [s.id, live().work().id] }).look();
    };
    expect(onItself().failure).toMatch(/^DEADLOCK: .*: (\w+) → \1$/);
    expect(onItself(ANY).status).toBe("COMPLETED");
  });
});

describe("groups", () => {
  const wait = { wait_for_workflows: { group_key: "g", result_key: "r" } };

  test("are kept outside the state, and replaced when started again", () => {
    const s = scenario([start({ group_key: "g" }), task("again", { next_steps: ["start"] }), wait], {
      items: range(3),
    });
    s.createChildren();
    const second = s.work({ _next_step: "start", items: [1] }).createChildren();
    s.work({ started_workflow_ids: null }).look();
    expect(s.wait).toMatchObject({ groupKey: "g", members: { all: idsOf(second) } });
  });

  test("may be empty, but must have been started", () => {
    expect(scenario([start({ group_key: "g" }), wait], { items: [] }).state.r).toEqual({});
    expect(scenario([wait, start({ group_key: "g" })]).failure).toContain(
      'the group "g" has not been started',
    );
  });
});
