import { expect, test } from "@jest/globals";
import { redactCredentials } from "./redact.js";

test.each([
  ["at mongodb://app:secret@db:27017/weir", "at mongodb://***@db:27017/weir"],
  ["mongodb+srv://app:p@ss/w:rd@db/weir", "mongodb+srv://***@db/weir"],
  ['{"uri":"mongodb://db","by":"a@b"}', '{"uri":"mongodb://db","by":"a@b"}'],
])("%s is shown as %s", (text, shown) => {
  expect(redactCredentials(text)).toBe(shown);
});
