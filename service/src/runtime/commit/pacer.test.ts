import { expect, test } from "@jest/globals";
import { Pacer } from "./pacer.js";

function setUp() {
  let nowMs = 1;
  const timers: { delayMs: number; callback: () => void }[] = [];
  const pacer = new Pacer({
    monotonicMs: () => nowMs,
    setTimer: (delayMs, callback) => (timers.push({ delayMs, callback }), () => {}),
  });
  const done: string[] = [];
  const work = (namespace: string, tookMs: number) =>
    pacer.run(namespace, () => {
      nowMs += tookMs;
      return done.push(namespace);
    });
  const endPause = () => {
    const { delayMs, callback } = timers.shift()!;
    nowMs += delayMs;
    callback();
    return delayMs;
  };
  return { pacer, work, done, timers, endPause };
}

test("quick work never waits, however much there is", () => {
  const { work, done, timers } = setUp();
  for (let count = 0; count < 100; count++) void work("a", 1);
  expect([done.length, timers]).toEqual([100, []]);
});

test("costly work is followed by a pause as long, which only its namespaces wait out, in turns", () => {
  const { work, done, endPause } = setUp();
  for (const namespace of "aaaabb") void work(namespace, 30);
  void work("c", 1);
  expect(done.join("")).toBe("abc");
  expect([endPause(), endPause(), done.join("")]).toEqual([30, 30, "abca"]);
  expect([endPause(), endPause(), endPause(), done.join("")]).toEqual([30, 30, 30, "abcabaa"]);
});

test("work that throws after its wait fails alone", async () => {
  const { pacer, work, endPause } = setUp();
  void work("a", 30);
  const [failing, next] = [pacer.run("a", () => JSON.parse("{")), work("a", 1)];
  endPause();
  await expect(failing).rejects.toThrow("JSON");
  expect(await next).toBe(2);
});
