import { expect, test } from "@jest/globals";
import fc from "fast-check";
import { inBatches, MAX_BATCH_BYTES } from "./messages.js";

test("batches keep the order, and only a lone item may pass the byte limit", () => {
  fc.assert(
    fc.property(fc.array(fc.nat(2 * MAX_BATCH_BYTES)), (sizes) => {
      const batches = inBatches(sizes, (size) => size);
      expect(batches.flat()).toEqual(sizes);
      for (const batch of batches.filter(({ length }) => length !== 1)) {
        expect(batch.reduce((a, b) => a + b)).toBeLessThanOrEqual(MAX_BATCH_BYTES);
      }
    }),
    { seed: 1 },
  );
});

test("a batch holds 1,000 items at most", () => {
  expect(inBatches(Array(2001).fill(0), () => 1).map(({ length }) => length)).toEqual([1000, 1000, 1]);
});
