import { expect, test } from "@jest/globals";
import { foreignHeader } from "./local-only.js";

test.each([
  ["127.0.0.1:7480", undefined, undefined],
  ["127.8.8.8:7480", undefined, undefined],
  ["LOCALHOST:7480", undefined, undefined],
  ["[::1]:7480", "http://[::1]:7480", undefined],
  ["localhost:7480", "http://localhost:7480", undefined],
  [undefined, undefined, "Host"],
  ["example.com:7480", "http://example.com:7480", "Host"],
  ["127.0.0.1.example.com", undefined, "Host"],
  ["localhost.example.com", undefined, "Host"],
  ["localhost:7480", "https://example.com", "Origin"],
  ["localhost:7480", "http://localhost:3000", "Origin"],
  ["localhost:7480", "null", "Origin"],
])("with Host %s and Origin %s, the foreign header is %s", (host, origin, foreign) => {
  expect(foreignHeader({ host, origin })).toBe(foreign);
});
