import { describe, expect, test } from "@jest/globals";
import { WaitType } from "@weir/sdk/proto";
import { refusalOf, scenario, task } from "../../../test/scenario.js";

const one = (fields = {}) => ({ wait_for_signal: { name: "go", ...fields } });
const many = (fields = {}) => ({ wait_for_signals: { names: ["a", "b", "c"], ...fields } });
const pending = (s: ReturnType<typeof scenario>) => s.run.inbox.signals.map(({ name }) => name);

describe("a signal", () => {
  test("ends a wait, with its data merged or under result_key", () => {
    const s = scenario([one(), one({ result_key: "r" })]);
    expect([s.status, s.wait?.type]).toEqual(["WAITING_FOR_SIGNAL", WaitType.SIGNAL]);
    s.signal("go", { v: 1 });
    s.signal("go", { v: 2 });
    expect([s.status, s.state, s.run.usage.costUnits]).toEqual(["COMPLETED", { v: 1, r: { v: 2 } }, 0]);
  });

  test("that comes early is kept, and taken once, oldest first", () => {
    const s = scenario([task("t"), one({ result_key: "x" }), one({ result_key: "y" }), one()]);
    s.signal("go", { v: 1 });
    s.signal("other");
    s.signal("go", { v: 2 });
    expect(s.work().state).toEqual({ x: { v: 1 }, y: { v: 2 } });
    expect([s.status, pending(s)]).toEqual(["WAITING_FOR_SIGNAL", ["other"]]);
  });

  test("is kept while the run has failed", () => {
    const s = scenario([task("t"), one()]);
    s.fail(s.take());
    expect([s.signal("go"), s.status]).toEqual(["stored", "FAILED"]);
    expect(s.retry().work().status).toBe("COMPLETED");
  });

  test("with an id is stored once", () => {
    const s = scenario([one(), one()]);
    expect([s.signal("go", {}, "id"), s.signal("go", {}, "id")]).toEqual(["stored", "duplicate"]);
    expect(s.run.usage.transitions).toBe(1);
  });

  test.each(["completed", "cancelled"])("is refused by a %s run, unless it is a duplicate", (status) => {
    const s = scenario([one(), task("t")]);
    s.signal("go", {}, "id");
    if (status === "completed") s.work();
    else s.cancel();
    expect(refusalOf(() => s.signal("go", {}, "new"))).toMatchObject({
      kind: "precondition",
      message: `run ${s.id} is ${status}, and takes no more signals`,
    });
    expect(s.signal("go", {}, "id")).toBe("duplicate");
  });
});

describe("several signals", () => {
  test("are merged in the order of the names", () => {
    const s = scenario([many()]);
    for (const name of ["c", "c", "b"]) s.signal(name, { last: name, [name]: 1 });
    expect(["a", "b"].map((name) => s.wait?.members?.standing(name))).toEqual(["remaining", "matched"]);
    s.signal("a", { last: "a" });
    expect([s.state, pending(s)]).toEqual([{ last: "c", b: 1, c: 1 }, ["c"]]);
  });

  test("are stored by name, even if there is one name", () => {
    const s = scenario([many({ names: ["__proto__", "__proto__"], result_key: "r" })]);
    s.signal("__proto__", { v: 1 });
    expect(s.run.state.json).toBe('{"r":{"__proto__":{"v":1}}}');
  });

  test("in mode any, only the oldest is taken", () => {
    const s = scenario([task("t"), many({ mode: "WAIT_MODE_ANY", result_key: "r" })]);
    s.signal("c");
    s.signal("a");
    expect([s.work().state.r, pending(s)]).toEqual([{ c: {} }, ["a"]]);
  });

  test("make a quorum only by different names", () => {
    const s = scenario([many({ mode: "WAIT_MODE_QUORUM", quorum: 2, result_key: "r" })]);
    for (const name of ["b", "b"]) s.signal(name);
    expect(s.status).toBe("WAITING_FOR_SIGNAL");
    s.signal("a");
    expect(s.state.r).toEqual({ a: {}, b: {} });
  });
});

describe("a filter", () => {
  test("matches at any depth, and leaves other signals stored", () => {
    const s = scenario([one({ result_key: "r", filter: { match: { by: { role: "editor" }, n: 1 } } })]);
    s.signal("go", { by: { role: "guest" }, n: 1 });
    s.signal("go", '{"n":1.0,"by":{"name":"x","role":"editor"}}');
    expect([s.state.r, pending(s)]).toEqual([{ n: 1, by: { name: "x", role: "editor" } }, ["go"]]);
  });

  test("correlates with the state of each visit, digit for digit", () => {
    const wait = one({ result_key: "r", filter: { correlation_key: "id" } });
    const s = scenario([wait, task("t", { next_steps: ["0"] })], '{"id":9007199254740993}');
    s.signal("go", '{"id":9007199254740992}');
    s.signal("go");
    expect(s.status).toBe("WAITING_FOR_SIGNAL");
    s.signal("go", '{"id":9007199254740993}');
    s.work('{"_next_step":"0","id":9007199254740992}');
    expect([s.step, s.run.state.get("r")]).toEqual(["t", '{"id":9007199254740992}']);
  });

  test("fails the run if the state lacks the correlation key", () => {
    expect(scenario([one({ filter: { correlation_key: "id" } })]).failure).toMatch(/^INVALID_STATE: .*"id"/);
  });

  test("with only_new passes over what came before the step", () => {
    const s = scenario([task("t"), one({ filter: { only_new: true } })]);
    s.signal("go", { v: "old" });
    s.work().signal("go", { v: "new" });
    expect([s.state, pending(s)]).toEqual([{ v: "new" }, ["go"]]);
  });
});
