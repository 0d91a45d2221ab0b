import { describe, expect, test } from "@jest/globals";
import fc from "fast-check";
import { refusalOf } from "../../../test/scenario.js";
import { canonical, contains, sameValue } from "./compare.js";
import { readObject, readStruct } from "./read.js";
import { State } from "./state.js";
import { compact, depthOf, elementsOf, type Member, membersOf, objectOf } from "./text.js";

const SEEDED = { seed: 1, numRuns: 300 };

/** One value in three spellings, built up side by side so that the code under test has no part in them. */
interface Spelt {
  compact: string;
  /** With white space and needless escapes. */
  loose: string;
  /** With keys reversed and numbers written differently. */
  other: string;
  depth: number;
}

const space = fc.constantFrom("", "", " ", "\n", "\t\r ");
const unit = fc.constantFrom(...'a"\\/,:{}[] \0\n\u007f\u2028\ufeffż🦆', "\ud800", "\udc00");
const text = fc.oneof(
  fc.string({ unit, maxLength: 6 }),
  fc.constantFrom("__proto__", "a", "", "1", "toJSON"),
);
const scalar = (json: string, loose = json, other = json): Spelt => ({
  compact: json,
  loose,
  other,
  depth: 0,
});

const string = fc.tuple(text, fc.boolean()).map(([value, escapeAll]) => {
  const escape = (char: string) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return scalar(JSON.stringify(value), `"${value.replace(escapeAll ? /[^]/g : /["\\\0\n]/g, escape)}"`);
});
const integer = fc
  .bigInt(-(10n ** 30n), 10n ** 30n)
  .map((n) => scalar(String(n), String(n), `${String(n * 10n)}.0E-1`));
const word = fc.constantFrom("true", "false", "null", "1.50", "-0", "1E+400").map((json) => scalar(json));

function enclose([open, close]: string, parts: Spelt[], gap: string, others = parts): Spelt {
  return {
    compact: `${open}${parts.map((part) => part.compact).join()}${close}`,
    loose: `${gap}${open}${gap}${parts.map((part) => part.loose).join(`${gap},${gap}`)}${close}${gap}`,
    other: `${open}${others.map((part) => part.other).join()}${close}`,
    depth: 1 + Math.max(0, ...parts.map((part) => part.depth)),
  };
}

function objectFrom([members, gap]: [[Spelt, Spelt][], string]): Spelt {
  const parts = members.map(([key, held]) => ({
    compact: `${key.compact}:${held.compact}`,
    loose: `${key.loose}${gap}:${held.loose}`,
    other: `${key.other}:${held.other}`,
    depth: held.depth,
  }));
  const lastOfEachKey = new Map(members.map(([key], index) => [key.compact, parts[index]!]));
  return enclose("{}", parts, gap, [...lastOfEachKey.values()].reverse());
}

const { value, object } = fc.letrec<{ value: Spelt; list: Spelt; object: Spelt }>((tie) => ({
  value: fc.oneof({ maxDepth: 3 }, string, integer, word, tie("list"), tie("object")),
  list: fc
    .tuple(fc.array(tie("value"), { maxLength: 4 }), space)
    .map(([parts, gap]) => enclose("[]", parts, gap)),
  object: fc.tuple(fc.array(fc.tuple(string, tie("value")), { maxLength: 4 }), space).map(objectFrom),
}));
const members = fc.array(
  fc.tuple(
    text,
    value.map((spelt) => spelt.compact),
  ),
  { maxLength: 5 },
);

describe("text", () => {
  test("compact drops white space and needless escapes, and nothing else", () => {
    fc.assert(
      fc.property(value, (spelt) => {
        expect(compact(spelt.loose)).toBe(spelt.compact);
        expect(compact(spelt.compact)).toBe(spelt.compact);
        expect(depthOf(spelt.compact)).toBe(spelt.depth);
      }),
      SEEDED,
    );
  });

  test("lists and objects split into what they were made of", () => {
    fc.assert(
      fc.property(members, (made) => {
        const values = made.map(([, json]) => json);
        const json = `{${made.map(([key, held]) => `${JSON.stringify(key)}:${held}`).join()}}`;
        expect(elementsOf(`[${values.join()}]`)).toEqual(values);
        expect([membersOf(json), objectOf(made)]).toEqual([made, json]);
      }),
      SEEDED,
    );
  });
});

describe("reading", () => {
  test("passes over a byte-order mark at the start", () => {
    expect(readObject('\ufeff {"a":"\ufeff"}\n', "input")).toBe('{"a":"\ufeff"}');
  });

  test.each(["{}\ufeff", "\u00a0{}", "{}{}", '{"a":1,}', '{"a":01}', '{"a":"\n"}', '{"a":NaN}', '{"a":"'])(
    "refuses %j",
    (json) => {
      expect(refusalOf(() => readObject(json, "input")).message).toMatch(/^input: .* is not JSON/);
    },
  );

  test.each(["\u001b[2J", "🦆".repeat(50)])(
    "quotes no control character or half a character of %j",
    (json) => {
      expect(refusalOf(() => readObject(json, "input")).message).not.toMatch(/[\p{Control}\p{Surrogate}]/u);
    },
  );

  test("takes a Struct's numbers only while they are exact", () => {
    expect(readStruct({ n: [2 ** 53 - 1, 0.5] }, "input")).toBe('{"n":[9007199254740991,0.5]}');
    for (const n of [2 ** 53, -(2 ** 53), NaN, Infinity]) {
      expect(refusalOf(() => readStruct({ n: [n] }, "input")).message).toContain("cannot hold a number near");
    }
  });
});

describe("comparing", () => {
  test("ignores key order, overridden keys and the spelling of numbers", () => {
    fc.assert(
      fc.property(value, (spelt) => canonical(spelt.compact) === canonical(spelt.other)),
      SEEDED,
    );
  });

  test("tells apart whatever JSON.parse does", () => {
    fc.assert(
      fc.property(value, value, (a, b) => {
        if (sameValue(a.compact, b.compact)) expect(JSON.parse(a.compact)).toEqual(JSON.parse(b.compact));
      }),
      SEEDED,
    );
  });

  test.each([
    ["9007199254740993", "9007199254740992"],
    ["1", '"1"'],
    ["1", "-1"],
    ["1", "10"],
    ["[1,2]", "[2,1]"],
    ["[]", "{}"],
    ['{"a":null}', "{}"],
    ['{"__proto__":1}', "{}"],
  ])("tells %s from %s", (a, b) => {
    expect(sameValue(a, b)).toBe(false);
  });

  test.each([
    ['{"a":{"b":1,"c":2},"d":3}', '{"a":{"b":1.0}}', true],
    ['{"a":1}', "{}", true],
    ["{}", '{"a":null}', false],
    ['{"a":[1,2]}', '{"a":[1]}', false],
    ['{"a":[{"b":1,"c":2}]}', '{"a":[{"b":1}]}', false],
    ['{"a":1}', '{"a":{}}', false],
  ])("%s contains %s: %s", (json, pattern, expected) => {
    expect(contains(json, pattern)).toBe(expected);
  });
});

describe("State", () => {
  test("reads an object as JSON.parse does", () => {
    fc.assert(
      fc.property(object, (spelt) => {
        const { json } = State.of(readObject(spelt.loose, "input"));
        expect(JSON.stringify(JSON.parse(json))).toBe(JSON.stringify(JSON.parse(spelt.loose)));
      }),
      SEEDED,
    );
  });

  test("merges and removes like a Map, knows its size beforehand, and never changes", () => {
    fc.assert(
      fc.property(fc.array(fc.tuple(members, text), { maxLength: 5 }), (changes) => {
        const model = new Map<string, string>();
        let state = State.EMPTY;
        for (const [merged, removed] of changes) {
          const before: Member[] = [...model];
          for (const [key, json] of merged) model.set(key, json);
          expect(state.bytesWith(merged)).toBe(new TextEncoder().encode(objectOf(model)).length);
          model.delete(removed);
          const next = state.with(merged).without(removed);
          expect([next.json, next.bytes]).toEqual([objectOf(model), Buffer.byteLength(objectOf(model))]);
          expect(before.map(([key]) => [key, state.get(key)])).toEqual(before);
          state = next;
        }
      }),
      SEEDED,
    );
  });
});
