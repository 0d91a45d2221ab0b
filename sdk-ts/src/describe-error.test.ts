import { expect, test } from "@jest/globals";
import { messageOf, stackOf } from "./describe-error.js";

const caused = (message: string, cause: unknown) => new Error(message, { cause });
const circular = new Error("again");
circular.cause = caused("and", circular);
const refused = ["::1", "127.0.0.1"].map((host) => new Error(`connect ECONNREFUSED ${host}`));

test.each<[unknown, string]>([
  [caused("outer", caused("middle", new Error("inner"))), "outer: middle: inner"],
  [
    caused("fetch failed", new AggregateError(refused)),
    "fetch failed: connect ECONNREFUSED ::1; connect ECONNREFUSED 127.0.0.1",
  ],
  [new AggregateError([caused("a", "b"), "c", new Error("c")], "all failed"), "all failed: a: b; c"],
  [
    Object.assign(new Error("both"), { name: "SuppressedError", error: "closing", suppressed: "work" }),
    "both: closing; work",
  ],
  [caused("could not pay: declined", caused("declined", "no funds")), "could not pay: declined: no funds"],
  [caused("same", new Error("same")), "same"],
  [caused("", new RangeError()), "RangeError"],
  [caused("outer", null), "outer"],
  [caused("outer", { message: "inner", key: "secret" }), "outer: inner"],
  [
    caused("outer", { status: 429, request: { authorization: "secret" } }),
    "outer: { status: 429, request: [Object] }",
  ],
  [circular, "again: and"],
  ["text", "text"],
  [{ odd: true }, "{ odd: true }"],
])("message %#", (thrown, message) => {
  expect(messageOf(thrown)).toBe(message);
});

test("a chain of any length is described, in part", () => {
  let error = new Error("0");
  for (let depth = 1; depth <= 20_000; depth++) error = caused(String(depth), error);
  expect(messageOf(error)).toMatch(/^20000: 19999: .{1,300}$/);
});

test("the stack goes on with that of each cause", () => {
  expect(stackOf(circular)).toMatch(/^Error: again\n.*\nCaused by: Error: and\n(?!.*Caused by)/s);
  expect(stackOf("text")).toBe("");
});
