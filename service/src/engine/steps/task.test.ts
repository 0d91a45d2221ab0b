import { describe, expect, test } from "@jest/globals";
import { forEach, scenario, task } from "../../../test/scenario.js";
import { isPublic } from "../model/events.js";

describe("outputs", () => {
  test("are merged key by key, at the top level only", () => {
    const s = scenario([task("a"), task("b")], { keep: 1, deep: { x: 1 } }).work({
      deep: { y: 2 },
      none: null,
    });
    expect(s.take().state.json).toBe('{"keep":1,"deep":{"y":2},"none":null}');
  });

  test("leave a history without gaps", () => {
    const s = scenario([task("a")]).work();
    const history = s.events.filter(isPublic).map(({ type }) => type);
    expect(history).toEqual([
      "runDispatched",
      "stepStarted",
      "taskLeased",
      "taskCompleted",
      "stepCompleted",
      "runCompleted",
    ]);
    expect(s.run.sequence).toBe(history.length);
  });

  test("have no special keys", () => {
    const json = '{"_id":1,"$set":{"a":1},"a.b":2,"__proto__":{"x":1},"":3,"$state":"{}","$tree":[]}';
    expect(scenario([task("a")]).work(json).run.state.json).toBe(json);
  });

  test("come back as they went in", () => {
    const json = '{"n":123456789012345678901234567890,"f":1.10,"s":"zażółć 🦆\\u0000\\ud800"}';
    expect(
      scenario([task("a"), task("b")])
        .work(json)
        .take().state.json,
    ).toBe(json);
  });

  test.each([
    ["[]", "is a list"],
    ['"text"', "is a string"],
    ["7", "is a number"],
    ["null", "is null"],
    ["", "is not JSON"],
    ["{a:1}", "is not JSON"],
  ])("fail the run at once if they are %j", (json, problem) => {
    const s = scenario([task("a")], { keep: 1 }).work(json);
    expect(s.failure).toContain(`INVALID_OUTPUT: the task's output: must be a JSON object, but ${problem}`);
    expect(s.state).toEqual({ keep: 1 });
    expect(s.owed.offers).toEqual([]);
  });
});

describe("_next_step", () => {
  const steps = [
    task("draft"),
    task("review", { next_steps: ["draft", "review", "publish", "_end"] }),
    task("approve"),
    task("publish"),
  ];

  test.each(["draft", "review", "publish"])("jumps to %s, and is not stored", (target) => {
    const s = scenario(steps).work().work({ _next_step: target, note: 1 });
    expect([s.step, s.state, s.run.usage.transitions]).toEqual([target, { note: 1 }, 2]);
  });

  test("completes the run with _end", () => {
    expect(scenario(steps).work().work({ _next_step: "_end" }).status).toBe("COMPLETED");
  });

  test("is no jump when null", () => {
    const s = scenario(steps).work().work({ _next_step: null });
    expect([s.step, s.state]).toEqual(["approve", {}]);
  });

  test("is seen through escapes", () => {
    expect(scenario(steps).work().work('{"\\u005fnext_step":"publish"}').step).toBe("publish");
  });

  test.each(["publish", "_end", "nowhere", ""])("fails the run if it names %j without leave", (target) => {
    const s = scenario(steps).work({ _next_step: target, note: 1 });
    expect(s.failure).toMatch(/^INVALID_OUTPUT: .* add it to the task's next_steps$/);
    expect(s.state).toEqual({});
  });

  test("fails the run if it is not a name", () => {
    expect(scenario(steps).work().work({ _next_step: 3 }).failure).toContain(
      "must be a step's name, but is a number",
    );
  });

  test("is plain data in an input, a signal or a nested object", () => {
    const s = scenario([{ wait_for_signal: { name: "go" } }, ...steps], { _next_step: "publish" });
    s.signal("go", { _next_step: "_end" });
    s.work({ inner: { _next_step: "publish" } });
    expect([s.step, s.state]).toEqual(["review", { _next_step: "_end", inner: { _next_step: "publish" } }]);
  });
});

describe("each visit of a step starts fresh", () => {
  test("a for-each keeps no result and takes no report of the last pass", () => {
    const s = scenario([forEach({ mode: "WAIT_MODE_ANY" }), task("again", { next_steps: ["each"] })], {
      items: [1, 2],
    });
    const [first, late] = s.lease();
    s.succeed(first!, { pass: 1 });
    s.work({ _next_step: "each" });
    const [, second] = s.lease();
    expect(second!.visit).not.toBe(late!.visit);
    expect(s.succeed(late!)).toBe("stale");
    s.succeed(second!, { pass: 2 });
    expect(s.state.out).toMatchObject({ succeeded: 1, results: [{ index: 1, output: { pass: 2 } }] });
  });

  test("a delay and a signal wait both wait again", () => {
    const s = scenario([
      { delay: { duration: "1s" } },
      { wait_for_signal: { name: "go" } },
      task("t", { next_steps: ["0"] }),
    ]);
    s.pass(1000).signal("go");
    expect(s.work({ _next_step: "0" }).pass(999).status).toBe("DELAYED");
    expect(s.pass(1).status).toBe("WAITING_FOR_SIGNAL");
  });
});
