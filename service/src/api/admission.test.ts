import { expect, test } from "@jest/globals";
import { callFrom } from "../../test/calls.js";
import type { Runtime } from "../runtime/replica.js";
import { Admission } from "./admission.js";
import { Pressure } from "./pressure.js";

test("while results queue up, each namespace may have one dispatch under way", () => {
  const admission = new Admission({ saturated: false } as Runtime);
  admission.dispatches.of(callFrom("busy")).tryEnter();
  const place = admission.results.of(callFrom("busy")).tryEnter(10_000);
  expect(() => admission.checkRoomForRun("busy", 0)).toThrow("too many dispatches");
  expect(() => admission.checkRoomForRun("other", 0)).not.toThrow();
  place!.leave();
  expect(() => admission.checkRoomForRun("busy", 0)).not.toThrow();
});

test("while headers lag, a namespace with no dispatch under way is still served", () => {
  const admission = new Admission({ saturated: true } as Runtime);
  admission.dispatches.of(callFrom("busy")).tryEnter();
  expect(["busy", "other"].map((namespace) => admission.yields(namespace))).toEqual([true, false]);
});

test("a saturated thread narrows a namespace's dispatches until its flood is over", () => {
  const time = { active: 0, idle: 0 };
  const admission = new Admission({ saturated: false } as Runtime, new Pressure(() => ({ ...time })));
  const yieldsAfter = (activeMs: number, idleMs: number) => {
    time.active += activeMs;
    time.idle += idleMs;
    return admission.yields("flood");
  };
  admission.dispatches.of(callFrom("flood")).tryEnter(256);
  admission.dispatches.of(callFrom("modest")).tryEnter(255);
  expect(yieldsAfter(900, 0)).toBe(false);
  expect(yieldsAfter(0, 200)).toBe(false);
  expect(yieldsAfter(1000, 10)).toBe(true);
  expect(admission.yields("modest")).toBe(false);
  // Idle time that refusing has won changes nothing. A pause in the flood does.
  expect(yieldsAfter(500, 600)).toBe(true);
  expect(yieldsAfter(100, 2000)).toBe(false);
});

test("a namespace that is refused thousands of times a second is narrowed further, and no other is", () => {
  const time = { active: 0, idle: 0 };
  const admission = new Admission({ saturated: false } as Runtime, new Pressure(() => ({ ...time })));
  const enter = (namespace: string, calls: number) =>
    admission.dispatches.of(callFrom(namespace)).tryEnter(calls)!;
  const refuseForASecond = (times: number) => {
    for (let count = 0; count < times; count++) admission.yields("flood", true);
    time.active += 1000;
    admission.yields("flood", true);
  };
  enter("flood", 16);
  enter("modest", 200);
  const most = enter("flood", 240);
  refuseForASecond(0);
  refuseForASecond(2000);
  most.leave();
  expect(["flood", "modest"].map((namespace) => admission.yields(namespace, true))).toEqual([true, false]);
  expect(admission.yields("flood")).toBe(false);
  refuseForASecond(10);
  expect(admission.yields("flood", true)).toBe(false);
});
