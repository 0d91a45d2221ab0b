import { expect, test } from "@jest/globals";
import { readTraceparent } from "./traceparent.js";

const [trace, span] = ["ab".repeat(16), "cd".repeat(8)];

test.each([`00-${trace}-${span}-01`, `01-${trace}-${span}-01-more`])("%s is read as version 00", (header) => {
  expect(readTraceparent(header)).toBe(`00-${trace}-${span}-01`);
});

test.each([
  "",
  `00-${trace}-${span}-01-more`,
  `ff-${trace}-${span}-01`,
  `00-${"0".repeat(32)}-${span}-01`,
  `00-${trace}-${"0".repeat(16)}-01`,
  `00-${trace.toUpperCase()}-${span}-01`,
  `00-${trace}-${span}-01, 00-${trace}-${span}-01`,
])("%j is ignored", (header) => {
  expect(readTraceparent(header)).toBeUndefined();
});
