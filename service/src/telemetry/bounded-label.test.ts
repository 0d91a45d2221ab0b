import { expect, test } from "@jest/globals";
import { boundedLabel, OTHER } from "./bounded-label.js";

test("the first values keep their names, and later ones share one", () => {
  expect(["a", "b", "a", "c", "b", "d"].map(boundedLabel(2))).toEqual(["a", "b", "a", OTHER, "b", OTHER]);
});
