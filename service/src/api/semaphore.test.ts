import { afterEach, beforeEach, describe, expect, jest, test } from "@jest/globals";
import fc from "fast-check";
import { callFrom } from "../../test/calls.js";
import { nodeHost } from "../runtime/replica.js";
import { type Bounds, BRIEF_WAIT_MS, PATIENT_WAIT_MS, type Place, Semaphore } from "./semaphore.js";

beforeEach(() => void jest.useFakeTimers());
afterEach(() => void jest.useRealTimers());

const OVERLOADED = { kind: "overloaded", message: expect.stringContaining("too many calls") };

const semaphoreOf = (bounds: Partial<Bounds>) => new Semaphore(nodeHost, "calls", { line: {}, ...bounds });
const of = (semaphore: Semaphore, namespace: string) => semaphore.of(callFrom(namespace));

function fill(semaphore: Semaphore, namespace: string, bytes = 0) {
  const places: Place[] = [];
  for (let place; (place = of(semaphore, namespace).tryEnter(1, bytes));) places.push(place);
  return places;
}

describe("shares", () => {
  test.each([
    ["calls", { calls: 100 }, 0],
    ["bytes", { bytes: 1000 }, 10],
  ])("one namespace gets three quarters of the %s, and others still get in", (_what, bounds, bytes) => {
    const semaphore = semaphoreOf(bounds);
    const places = fill(semaphore, "greedy", bytes);
    expect(places).toHaveLength(75);
    const others = fill(semaphore, "second", bytes);
    expect(semaphore.held.hasRoom("third", 1, bytes)).toBe(true);
    for (const place of [...places, ...others]) place.leave();
    expect(semaphore.held.heldBy("greedy")).toBeUndefined();
    expect(fill(semaphore, "second", bytes)).toHaveLength(75);
  });

  test("namespaces that keep pressing reach equal shares, whoever came first", () => {
    const semaphore = semaphoreOf({ calls: 1000 });
    const held = { first: fill(semaphore, "first"), second: fill(semaphore, "second") };
    for (let turn = 0; turn < 2000; turn++) {
      for (const [namespace, places] of Object.entries(held)) {
        places.shift()!.leave();
        places.push(...fill(semaphore, namespace));
      }
    }
    expect(Math.abs(held.first.length - held.second.length)).toBeLessThan(10);
  });

  test("many namespaces together never pass the bound", () => {
    const semaphore = semaphoreOf({ calls: 50 });
    expect(Array.from({ length: 100 }, (_, index) => fill(semaphore, `n${index}`)).flat()).toHaveLength(50);
  });

  test("a call that is larger than the bound is admitted alone", () => {
    expect(fill(semaphoreOf({ bytes: 100 }), "large", 500)).toHaveLength(1);
  });
});

describe("the line", () => {
  test("namespaces take turns, and the calls of each keep their order", async () => {
    const semaphore = semaphoreOf({ calls: 1 });
    const [first] = fill(semaphore, "a");
    const served: string[] = [];
    const calls = ["a1", "a2", "a3", "b1", "b2", "c1"].map(async (name) => {
      const place = await of(semaphore, name[0]!).enter();
      served.push(name);
      place.leave();
    });
    first!.leave();
    await Promise.all(calls);
    expect(served).toEqual(["a1", "b1", "c1", "a2", "b2", "a3"]);
  });

  test.each([
    ["calls", { calls: 4 }],
    ["bytes", { bytes: 40 }],
  ])("is bounded in %s, and one namespace cannot fill it", async (_what, line) => {
    const semaphore = semaphoreOf({ calls: 1, line });
    fill(semaphore, "greedy");
    for (let count = 0; count < 3; count++) void of(semaphore, "greedy").enter(1, 10);
    await expect(of(semaphore, "greedy").enter(1, 10)).rejects.toMatchObject(OVERLOADED);
    expect(["greedy", "other"].map((namespace) => semaphore.refuses(namespace, 10))).toEqual([true, false]);
  });

  test("a caller that goes leaves it, and no longer holds up a smaller call", async () => {
    const semaphore = semaphoreOf({ bytes: 100 });
    of(semaphore, "a").tryEnter(1, 50);
    const call = callFrom("a");
    const [large, small] = [semaphore.of(call).enter(1, 50), of(semaphore, "a").enter(1, 1)];
    call.cancellation.cancel();
    await expect(large).rejects.toMatchObject({ kind: "unavailable" });
    await small;
    expect(semaphore.held.heldBy("a")).toEqual({ calls: 2, bytes: 51 });
    expect(jest.getTimerCount()).toBe(0);
  });

  test("once a call has waited in vain, others are refused at once until the line is empty", async () => {
    const semaphore = semaphoreOf({ calls: 1 });
    const [held] = fill(semaphore, "a");
    const first = of(semaphore, "a").enter();
    jest.advanceTimersByTime(BRIEF_WAIT_MS - 1);
    const second = of(semaphore, "a").enter();
    jest.advanceTimersByTime(1);
    await expect(first).rejects.toMatchObject(OVERLOADED);
    await expect(of(semaphore, "a").enter()).rejects.toMatchObject(OVERLOADED);
    held!.leave();
    await second;
    expect(semaphore.refuses("a", 0)).toBe(false);
  });

  test("a call that may have had an effect waits longer, and is never told that it had none", async () => {
    const semaphore = semaphoreOf({ bytes: 100 });
    const [held] = fill(semaphore, "a", 60);
    const [first, second] = [0, 1].map(() => of(semaphore, "a").enterPatiently(0, 60));
    jest.advanceTimersByTime(PATIENT_WAIT_MS - 1);
    held!.resize(0);
    await first;
    jest.advanceTimersByTime(1);
    await expect(second).rejects.toMatchObject({ kind: "unavailable" });
  });

  test("whatever callers do, the bound holds, every call is answered and all room comes back", async () => {
    const call = fc.record({
      namespace: fc.constantFrom("a", "b", "c"),
      bytes: fc.nat(50),
      startMs: fc.nat(3000),
      holdMs: fc.nat(1500),
      goneMs: fc.nat(8000),
    });
    const property = fc.asyncProperty(fc.array(call, { maxLength: 40, size: "max" }), async (calls) => {
      const semaphore = semaphoreOf({ calls: 5, bytes: 100, line: { calls: 10 } });
      const inside = new Set<{ bytes: number }>();
      const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));
      const answered = calls.map(async (one) => {
        const caller = callFrom(one.namespace);
        setTimeout(() => caller.cancellation.cancel(), one.goneMs);
        await sleep(one.startMs);
        const place = await semaphore
          .of(caller)
          .enter(1, one.bytes)
          .catch(() => undefined);
        if (!place) return true;
        inside.add(one);
        const within = inside.size <= 5 && [...inside].reduce((sum, { bytes }) => sum + bytes, 0) <= 100;
        await sleep(one.holdMs);
        inside.delete(one);
        place.leave();
        place.leave();
        return within;
      });
      await jest.runAllTimersAsync();
      expect(await Promise.all(answered)).not.toContain(false);
      expect(["a", "b", "c"].flatMap((namespace) => fill(semaphore, namespace))).toHaveLength(5);
    });
    await fc.assert(property, { seed: 1, numRuns: 40 });
  });
});
