import type { JsonObject } from "@bufbuild/protobuf";
import { describe, expect, test } from "@jest/globals";
import { GateAnswer } from "@weir/sdk/proto";
import { refusalOf, scenario, type Scenario, task } from "../../../test/scenario.js";
import type { AnswerGate } from "../commands/answer-gate.js";
import { apply } from "../model/apply.js";

const gate = (name: string, fields: JsonObject = {}, own: JsonObject = {}) => ({
  name,
  gate: { kind: "GATE_KIND_DECISION", ...own },
  ...fields,
});
const backTo = (next_step: string) => ({ branch: { cases: [{ when: "true", next_step }] } });
const LAPSES = { timeout: "1s", on_timeout: "_end" };

const answer = (s: Scenario, fields: Partial<AnswerGate> = {}) =>
  s.send({
    kind: "answerGate",
    answer: GateAnswer.APPROVE,
    step: "",
    visitId: "",
    data: "{}",
    answerId: "",
    ...fields,
  });
const refused = (s: Scenario, fields: Partial<AnswerGate> = {}) => refusalOf(() => answer(s, fields)).message;

function approve(s: Scenario) {
  answer(s, { visitId: s.wait?.visitId ?? "" });
  return s;
}

describe("an answer", () => {
  const payments = [gate("ok"), task("pay"), backTo("ok")];

  test("that names only the step does not pass the step's next visit", () => {
    const s = scenario(payments);
    answer(s, { step: "ok", answerId: "1" });
    s.work();
    for (const step of ["ok", ""]) expect(refused(s, { step })).toMatch(/earlier visit.*wait\.visit_id/);
    expect([answer(s, { step: "ok", answerId: "1" }), s.step]).toEqual(["duplicate", "ok"]);
  });

  test("counts for the visit that it names, and its refusal does not give the next one away", () => {
    const s = scenario(payments);
    const visitId = s.wait!.visitId!;
    approve(s).work();
    expect(refused(s, { visitId })).toContain("not at the visit");
    expect(refused(s, { visitId }) + refused(s)).not.toContain(s.wait!.visitId);
    expect(approve(s).step).toBe("pay");
  });

  test.each<[string, (s: Scenario) => unknown]>([
    ["was answered", answer],
    ["timed out", (s) => s.pass(1000)],
  ])("must name a gate that follows one which %s", (_how, leave) => {
    const s = scenario([gate("a", { timeout: "1s", on_timeout: "b" }), gate("b")]);
    leave(s);
    expect(refused(s)).toContain("name the step");
    expect([answer(s, { step: "b" }), s.status]).toEqual(["stored", "COMPLETED"]);
  });

  test("need name nothing after a gate that was skipped, unless a pause showed that gate", () => {
    const steps = [task("first"), gate("a", { when: "false" }), gate("b")];
    expect(answer(scenario(steps).work())).toBe("stored");

    const s = scenario(steps);
    const leased = s.take();
    s.send({ kind: "pause", paused: true });
    s.succeed(leased);
    expect([s.step, s.wait?.visitId]).toEqual(["a", expect.any(String)]);
    s.send({ kind: "pause", paused: false });
    expect(refused(s)).toContain("name the step");
  });

  test.each<[string, JsonObject, (s: Scenario) => unknown]>([
    ["a rejection", {}, (s) => answer(s, { answer: GateAnswer.REJECT })],
    ["a timeout", { timeout: "1s" }, (s) => s.pass(1000)],
  ])("from before %s does not pass the gate once a retry asks again", (_cause, fields, fail) => {
    const s = scenario([gate("ok", fields)]);
    const visitId = s.wait!.visitId!;
    fail(s);
    s.retry();
    expect(refused(s, { visitId })).toContain("not at the visit");
    expect(refused(s, { step: "ok" })).toContain("earlier visit");
    expect(approve(s).status).toBe("COMPLETED");
  });

  test("still counts after signals, a pause and a new budget, but never for another run", () => {
    const [s, other] = [scenario(payments), scenario(payments)];
    const visitId = s.wait!.visitId!;
    s.signal("other");
    for (const paused of [true, false]) s.send({ kind: "pause", paused });
    expect(answer(s.setBudget({ maxTransitions: 9 }), { visitId })).toBe("stored");
    expect(refused(other, { visitId })).toContain("not at the visit");
  });
});

describe("a step that times out", () => {
  const signalLoop = (wait: JsonObject, fields: JsonObject = LAPSES) => [
    { name: "wait", ...wait, ...fields },
    task("work"),
    backTo("wait"),
  ];
  const GO = { wait_for_signal: { name: "go" } };

  test("removes the approval of its last visit, though a handler has handed it back", () => {
    const s = approve(scenario([gate("ok", LAPSES), task("pay"), backTo("ok")], { n: 1 }));
    s.work({ ok: { data: {}, approved: true }, n: 2 }).pass(1000);
    expect([s.status, s.state]).toEqual(["COMPLETED", { n: 2 }]);
    expect(s.events).toContainEqual({ type: "stepTimedOut", removed: ["ok"] });
  });

  test.each<[JsonObject, object, RegExp]>([
    [{ timeout: "1s" }, {}, /^TIMED_OUT/],
    [LAPSES, { maxTransitions: 3 }, /^BUDGET_EXCEEDED/],
  ])(
    "does so with %j under %j, where it fails the run and makes no transition",
    (fields, limits, failure) => {
      const s = approve(scenario([gate("ok", fields), task("pay"), backTo("ok")], {}, { limits }));
      s.work().pass(1000);
      expect([s.failure, s.state, s.run.usage.transitions]).toEqual([expect.stringMatching(failure), {}, 3]);
      expect(s.retry().step).toBe("ok");
    },
  );

  test.each<JsonObject>([
    { wait_for_signal: { name: "go", result_key: "got" } },
    { wait_for_signals: { names: ["go"], result_key: "got" } },
    GO,
  ])("removes what %j stored", (wait) => {
    const s = scenario(signalLoop(wait), { n: 1 });
    s.signal("go", { approved: true });
    expect(s.work().pass(1000).state).toEqual({ n: 1 });
  });

  test("keeps what came from the input or from another step", () => {
    const s = scenario(signalLoop(GO), { order: 7, approved: false });
    s.signal("go", { order: 7, approved: true, note: "theirs" });
    expect(s.work({ note: "ours" }).pass(1000).state).toEqual({ order: 7, note: "ours" });
  });

  test("removes what a nested run added, and not the input that it handed back", () => {
    const nested = { run_workflow: { definition: { name: "child", steps: [task("review")] } } };
    const s = scenario(signalLoop(nested), { draft: "text" });
    s.createChildren()[0]!.work({ approved: true });
    expect(s.look().work().state).toEqual({ draft: "text", approved: true });
    s.createChildren();
    expect(s.pass(1000).state).toEqual({ draft: "text" });
  });

  test("goes by the gate that last answered, where two share a result key", () => {
    const shared = { result_key: "verdict" };
    const lapseAt = (step: string) => {
      const s = scenario([gate("a", LAPSES, shared), gate("b", LAPSES, shared), backTo(step)]);
      return approve(approve(s)).pass(1000).state;
    };
    expect([lapseAt("a"), lapseAt("b")]).toEqual([{ verdict: { approved: true, data: {} } }, {}]);
  });

  test("leaves the state alone in a history that names no keys", () => {
    const { run, nowMs } = approve(scenario([gate("ok", LAPSES), backTo("ok")]));
    expect(apply(run, { type: "stepTimedOut" }, nowMs).state).toBe(run.state);
  });

  test("is tracked only in a workflow that has one", () => {
    expect(approve(scenario([gate("ok"), task("pay")])).work({ n: 1 }).run.storedBy.size).toBe(0);
  });
});
