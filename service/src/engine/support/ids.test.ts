import { expect, test } from "@jest/globals";
import { childId, isRunId, keyAddress } from "./ids.js";

// Stored runs are found by these, so no release may change them.
test("a key's address and a child's id are fixed", () => {
  expect(keyAddress("default", "brief:42")).toBe("7c545fb5ac801f8c10f8a54603fec68d");
  expect(childId("parent", 2, 0)).toBe("704b40d7dfd1ae92800015a2a28a373e58c8dd9f");
});

test("keys are case-sensitive, and apart in each namespace", () => {
  expect(new Set([keyAddress("a", "key"), keyAddress("a", "Key"), keyAddress("b", "key")]).size).toBe(3);
});

test("only forty lower-case hex digits are a run id", () => {
  const id = childId("parent", 2, 0);
  expect([id, id.toUpperCase(), id.slice(1), `${id}\n`].map(isRunId)).toEqual([true, false, false, false]);
});
