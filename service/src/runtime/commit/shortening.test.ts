import { expect, test } from "@jest/globals";
import fc from "fast-check";
import type { StoredEvent } from "../../engine/entity.js";
import { State } from "../../engine/json/state.js";
import { compact } from "../../engine/json/text.js";
import { isShortened, lengthen, sharedLength, shorten } from "./shortening.js";

const SEEDED = { seed: 1, numRuns: 300 };
const text = fc.string({ unit: fc.constantFrom("a", "b", '"', "\\", "😀", "😁", "\ud83d", "\n") });
const completed = (output: string): StoredEvent => ({
  type: "taskCompleted",
  item: 0,
  attempt: 1,
  cost: 1,
  output,
});
const stored = (event: StoredEvent) => JSON.parse(Buffer.from(JSON.stringify(event)).toString());

test("the shared length is that of the longest common beginning", () => {
  fc.assert(
    fc.property(text, text, text, (start, a, b) => {
      let shared = 0;
      while (shared < (start + a).length && (start + a)[shared] === (start + b)[shared]) shared++;
      expect(sharedLength(start + a, start + b)).toBe(shared);
    }),
    SEEDED,
  );
});

test("any output comes back from storage as it was", () => {
  const long = "x".repeat(1100);
  const members = fc.array(
    fc.tuple(
      fc.constantFrom("a", "__proto__", '"', "\ud83d"),
      text,
      fc.constantFrom("", long),
      text,
      fc.constantFrom("", long),
      text,
    ),
  );
  const objectOf = (all: string[][]) =>
    compact(
      `{${all.map(([key, ...value]) => `${JSON.stringify(key)}:${JSON.stringify([value.join("")])}`).join()}}`,
    );
  let shortened = 0;
  fc.assert(
    fc.property(members, members, (before, output) => {
      const state = State.of(objectOf(before));
      for (const event of [
        completed(objectOf(output)),
        { type: "stepCompleted", merged: objectOf(output) } as const,
      ]) {
        const short = stored(shorten(event, state));
        shortened += Number(isShortened(short));
        expect(lengthen(short, state)).toEqual(event);
      }
    }),
    SEEDED,
  );
  expect(shortened).toBeGreaterThan(50);
});

test("a list that drops old items as it gains new ones is stored as little more than the new ones", () => {
  const messages = Array.from({ length: 12 }, (_, index) => ({
    role: "user",
    text: `${index} `.repeat(600),
  }));
  const objectOf = (list: unknown[]) => JSON.stringify({ list });
  const state = State.of(objectOf(messages.slice(0, 11)));
  for (const list of [messages.slice(1), [messages[0], ...messages.slice(3)]]) {
    const short = stored(shorten(completed(objectOf(list)), state));
    expect(JSON.stringify(short).length).toBeLessThan(JSON.stringify(messages[11]).length + 200);
    expect(lengthen(short, state)).toEqual(completed(objectOf(list)));
  }
});

test("an event that does not fit the state is refused, and not made up", () => {
  const object = JSON.stringify({ list: ["x".repeat(2000)] });
  const short = shorten(completed(object), State.of(object));
  expect(() => lengthen(short, State.of('{"list":[]}'))).toThrow("a value that the state lacks");
});
