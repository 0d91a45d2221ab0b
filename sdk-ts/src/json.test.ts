import { Readable } from "node:stream";
import { expect, test } from "@jest/globals";
import fc from "fast-check";
import { LosslessNumber } from "lossless-json";
import { parseJson, stringifyJson } from "./json.js";

test.each([
  ["9007199254740991", 9007199254740991],
  ["9007199254740992", 9007199254740992n],
  ["-123456789012345678901234567890", -123456789012345678901234567890n],
  ["0.30000000000000004", 0.30000000000000004],
  ["1.50", 1.5],
  ["1E+21", 1e21],
  ["0.1234567890123456789", new LosslessNumber("0.1234567890123456789")],
  ["9007199254740993.0", new LosslessNumber("9007199254740993.0")],
  ["1e400", new LosslessNumber("1e400")],
  ["1e-400", new LosslessNumber("1e-400")],
])("%s keeps its value wherever it stands", (text, value) => {
  expect(parseJson(text)).toEqual(value);
  expect(parseJson(`[${text}]`)).toEqual([value]);
  expect(parseJson(`[1e3,${text},1e3]`)).toEqual([1000, value, 1000]);
  expect(parseJson(`{"a":\n${text} }`)).toEqual({ a: value });
});

test("ordinary JSON is read and written as the built-in functions do, also next to a long integer", () => {
  const withoutLongIntegers = fc.json().filter((text) => !/(?<![.\d])\d{16}/.test(text));
  fc.assert(
    fc.property(withoutLongIntegers, (text) => {
      expect(parseJson(text)).toEqual(JSON.parse(text));
      const mixed = `[${text},18446744073709551617]`;
      expect(stringifyJson(parseJson(mixed))).toBe(mixed);
    }),
    { seed: 1 },
  );
});

test("integers of any length come back digit for digit", () => {
  fc.assert(
    fc.property(fc.oneof(fc.bigInt(), fc.bigInt(2n ** 53n - 9n, 2n ** 53n + 9n)), (n) => {
      expect(stringifyJson(parseJson(stringifyJson({ n })))).toBe(`{"n":${n}}`);
    }),
    { seed: 1 },
  );
});

test.each(["1", "9007199254740993", "0.1234567890123456789"])("no key is special next to %s", (number) => {
  const text = `{"__proto__":{"admin":true},"a":{"isLosslessNumber":true,"value":"7"},"toJSON":1,"n":${number}}`;
  const value = parseJson(text) as object;
  expect(Object.keys(value)).toEqual(["__proto__", "a", "toJSON", "n"]);
  expect("admin" in value).toBe(false);
  expect(stringifyJson(value)).toBe(text);
});

const cycle: Record<string, unknown> = {};
cycle.self = cycle;

class Money {
  readonly #cents = 5;
  get cents() {
    return this.#cents;
  }
}

class Bag {
  *[Symbol.iterator]() {
    yield 1;
  }
}

test.each([
  [NaN, 'input["a"][0] is NaN'],
  [-Infinity, "is -Infinity"],
  [new Map(), "an instance of Map"],
  [new Set(), "an instance of Set"],
  [Promise.resolve(), "an instance of Promise"],
  [new Uint8Array(1), "an instance of Uint8Array"],
  [
    Buffer.from("ab"),
    'input["a"][0] is an instance of Buffer, which JSON cannot hold; encode the bytes as text',
  ],
  [{ toJSON: () => Buffer.from("ab") }, "an instance of Buffer"],
  [new ArrayBuffer(1), "encode the bytes as text"],
  [Readable.from(["ab"]), "an instance of Readable"],
  [new Money(), "an instance of Money"],
  [new Bag(), "an instance of Bag"],
  [new Date(NaN), "an invalid Date"],
  [() => 1, "a function"],
  [undefined, "is undefined"],
  [cycle, 'input["a"][0]["self"] is a circular reference'],
])("refuses what JSON cannot hold: %#", (value, message) => {
  expect(() => stringifyJson({ a: [value] }, "input")).toThrow(message);
});

test("takes dates, repeated references and undefined properties", () => {
  const shared = { x: 1 };
  expect(stringifyJson({ at: new Date(0), a: shared, b: shared, gone: undefined })).toBe(
    '{"at":"1970-01-01T00:00:00.000Z","a":{"x":1},"b":{"x":1}}',
  );
});

test("takes empty objects and classes with public fields, and follows toJSON to its end", () => {
  class Point {
    x = 1;
    get double() {
      return 2 * this.x;
    }
  }
  const values = [
    {},
    Object.create(null),
    Object.create({ method() {} }),
    new Point(),
    { toJSON: () => new Date(0) },
  ];
  expect(stringifyJson(values)).toBe('[{},{},{},{"x":1},"1970-01-01T00:00:00.000Z"]');
});

test("an exact number's class has a name that an error can show", () => {
  expect((parseJson("3.333333333333333333333333333") as object).constructor.name).toBe("LosslessNumber");
});
