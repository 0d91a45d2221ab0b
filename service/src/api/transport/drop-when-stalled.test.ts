import { Code } from "@connectrpc/connect";
import { afterEach, beforeEach, expect, jest, test } from "@jest/globals";
import { Cancellation } from "../../runtime/replica.js";
import { dropWhenStalled } from "./drop-when-stalled.js";

beforeEach(() => void jest.useFakeTimers());
afterEach(() => void jest.useRealTimers());

function counting() {
  const source = { released: false, cancellation: new Cancellation() };
  async function* numbers() {
    try {
      for (let n = 0; ; n++) yield n;
    } finally {
      source.released = true;
    }
  }
  return { source, stream: dropWhenStalled(numbers(), source.cancellation) };
}

test("a consumer that takes a message every 29 s is kept", async () => {
  const { source, stream } = counting();
  for (const value of [0, 1, 2]) {
    expect(await stream.next()).toEqual({ value, done: false });
    await jest.advanceTimersByTimeAsync(29_000);
  }
  expect(source).toMatchObject({ released: false, cancellation: { cancelled: false } });
});

test("after 30 s the source is released, without waiting for the consumer to come back", async () => {
  const { source, stream } = counting();
  await stream.next();
  await jest.advanceTimersByTimeAsync(30_000);
  expect(source).toMatchObject({ released: true, cancellation: { cancelled: true } });
  await expect(stream.next()).rejects.toMatchObject({ code: Code.Unavailable });
});

test("a consumer that leaves releases the source and leaves no timer", async () => {
  const { source, stream } = counting();
  await stream.next();
  await stream.return(undefined);
  expect(source.released).toBe(true);
  expect(jest.getTimerCount()).toBe(0);
});
