import { expect, test } from "@jest/globals";
import type { Runtime } from "../runtime/runtime.js";
import { Admission } from "./admission.js";
import { Gate } from "./gate.js";
import { Pressure } from "./pressure.js";

function fill(gate: Gate, namespace: string, bytes = 0) {
  const leaves: (() => void)[] = [];
  while (gate.hasRoom(namespace, 1, bytes)) leaves.push(gate.of(namespace).enter(1, bytes));
  return leaves;
}

test.each([
  ["calls", new Gate("calls", 100), 0],
  ["bytes", new Gate("calls", 1e6, 1000), 10],
])("one namespace gets three quarters of a gate's %s, and others still get in", (_what, gate, bytes) => {
  const leaves = fill(gate, "greedy", bytes);
  expect(leaves).toHaveLength(75);
  expect(() => gate.of("greedy").enter(1, bytes)).toThrow("too many calls");
  const others = fill(gate, "second", bytes);
  expect(gate.hasRoom("third", 1, bytes)).toBe(true);
  for (const leave of [...leaves, ...others]) leave();
  expect(gate.heldBy("greedy")).toBeUndefined();
  expect(fill(gate, "second", bytes)).toHaveLength(75);
});

test("namespaces that keep pressing reach equal shares, whoever came first", () => {
  const gate = new Gate("calls", 1000);
  const held = { first: fill(gate, "first"), second: fill(gate, "second") };
  for (let turn = 0; turn < 2000; turn++) {
    for (const [namespace, leaves] of Object.entries(held)) {
      leaves.shift()!();
      leaves.push(...fill(gate, namespace));
    }
  }
  expect(Math.abs(held.first.length - held.second.length)).toBeLessThan(10);
});

test("many namespaces together never pass the gate's bound", () => {
  const gate = new Gate("calls", 50);
  expect(Array.from({ length: 100 }, (_, index) => fill(gate, `n${index}`)).flat()).toHaveLength(50);
});

test("while results queue up, each namespace may have one dispatch under way", () => {
  const admission = new Admission({ saturated: false } as Runtime);
  admission.dispatches.of("busy").enter();
  const leave = admission.results.of("busy").enter(10_000);
  expect(() => admission.checkRoomForRun("busy", 0)).toThrow("too many dispatches");
  expect(() => admission.checkRoomForRun("other", 0)).not.toThrow();
  leave();
  expect(() => admission.checkRoomForRun("busy", 0)).not.toThrow();
});

test("while checkpoints lag, a namespace with no dispatch under way is still served", () => {
  const admission = new Admission({ saturated: true } as Runtime);
  admission.dispatches.of("busy").enter();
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
  admission.dispatches.of("flood").enter(256);
  admission.dispatches.of("modest").enter(255);
  expect(yieldsAfter(900, 0)).toBe(false);
  expect(yieldsAfter(0, 200)).toBe(false);
  expect(yieldsAfter(1000, 10)).toBe(true);
  expect(admission.yields("modest")).toBe(false);
  // Idle time that refusing has won changes nothing. A pause in the flood does.
  expect(yieldsAfter(500, 600)).toBe(true);
  expect(yieldsAfter(100, 2000)).toBe(false);
});
