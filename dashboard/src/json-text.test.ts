import { expect, test } from "@jest/globals";
import fc from "fast-check";
import { membersOf } from "./json-text.js";

test("splits any object or array into its members", () => {
  const containers = fc.oneof(fc.array(fc.jsonValue()), fc.dictionary(fc.string(), fc.jsonValue()));
  fc.assert(
    fc.property(containers, (value) => {
      const members = Object.entries(value).map(([key, member]) => [key, JSON.stringify(member)]);
      expect(membersOf(JSON.stringify(value))).toEqual(members);
    }),
    { seed: 1 },
  );
});

test("keeps the digits, order and keys that JSON.parse would change", () => {
  expect(membersOf('{"2":9007199254740993,"1":1.10e400,"__proto__":{},"":"\\\\"}')).toEqual([
    ["2", "9007199254740993"],
    ["1", "1.10e400"],
    ["__proto__", "{}"],
    ["", '"\\\\"'],
  ]);
});
