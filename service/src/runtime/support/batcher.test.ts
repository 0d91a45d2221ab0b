import { expect, test } from "@jest/globals";
import { UNREAD } from "../../store/store.js";
import { Batcher } from "./batcher.js";
import { nodeHost } from "./host.js";

test("items that an answer had no room for go first in the next call", async () => {
  const calls: number[][] = [];
  const late: Promise<number>[] = [];
  const batcher: Batcher<number, number> = new Batcher(nodeHost, async (items) => {
    if (calls.push(items) === 1) late.push(batcher.add(6));
    return items.map((item, at) => (at < 2 ? item * 10 : UNREAD));
  });
  const results = [1, 2, 3, 4, 5].map((item) => batcher.add(item));
  await results[0];
  await new Promise((resolve) => process.nextTick(resolve));
  await batcher.caughtUp();
  expect(calls).toEqual([
    [1, 2, 3, 4, 5],
    [3, 4, 5, 6],
    [5, 6],
  ]);
  expect(await Promise.all([...results, ...late])).toEqual([10, 20, 30, 40, 50, 60]);
});

test("many items go out whole without waiting for more input, and a few do wait", async () => {
  const sizes: number[] = [];
  const deferred: (() => void)[] = [];
  const host = { ...nodeHost, defer: (callback: () => void) => void deferred.push(callback) };
  const batcher = new Batcher<number>(host, async (items) => void sizes.push(items.length));
  await Promise.all(Array.from({ length: 100 }, (_, item) => batcher.add(item)));
  const lone = batcher.add(0);
  await new Promise(setImmediate);
  expect(sizes).toEqual([100]);
  for (const callback of deferred) callback();
  await lone;
  expect(sizes).toEqual([100, 1]);
});
