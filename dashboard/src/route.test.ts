import { expect, test } from "@jest/globals";
import fc from "fast-check";
import { linkTo, parseRoute } from "./route.js";
import { filterOf, labelParam } from "./runs/filter.js";

const text = fc.string({ minLength: 1 });

test("a link keeps any namespace, run id and label", () => {
  fc.assert(
    fc.property(text, text, text, fc.string(), (namespace, runId, key, value) => {
      const route = { namespace, page: "runs", runId, params: { labels: labelParam(key, value) } };
      expect(parseRoute(linkTo(route))).toEqual(route);
      expect(Object.entries(filterOf(route.params).labels)).toEqual([[key, value]]);
    }),
    { seed: 1 },
  );
});

test("an empty or broken link still leads somewhere", () => {
  expect(parseRoute("")).toEqual({ namespace: "default", page: "runs", params: {} });
  expect(parseRoute("#/a/runs/b%2").runId).toBe("b%2");
});
