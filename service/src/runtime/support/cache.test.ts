import { expect, test } from "@jest/globals";
import { range, scenario, task } from "../../../test/scenario.js";
import type { Plan } from "../../engine/model/plan.js";
import type { Revision } from "../commit/revision.js";
import { Cache } from "./cache.js";
import { nodeHost } from "./host.js";

const { run } = scenario([task("a")]);
const planOf = (hash: string, mebibytes: number): Plan => ({
  ...run.plan,
  hash,
  heapBytes: mebibytes * 2 ** 20,
});
const headOf = (plan: Plan) => ({ run: { ...run, plan } }) as Revision;

test("runs that share a large plan all stay cached", () => {
  const [cache, plan] = [new Cache(nodeHost), planOf("shared", 10)];
  const addresses = range(5000).map(String);
  for (const address of addresses) cache.set(address, headOf(plan));
  expect(addresses.filter((address) => !cache.peek(address))).toEqual([]);
});

test("runs with plans of their own leave with their plans, and push out no run that is in use", () => {
  const cache = new Cache(nodeHost);
  cache.set("busy", headOf(planOf("busy", 1)));
  const addresses = range(200).map(String);
  for (const address of addresses) {
    cache.set(address, headOf(planOf(address, 1)));
    expect(cache.get("busy")).toBeDefined();
  }
  expect(addresses.filter((address) => cache.peek(address))).toEqual(addresses.slice(-47));
  expect(addresses.filter((hash) => cache.plan(hash))).toEqual(addresses.slice(-47));
});

test("a run that was loaded again with a new copy of its plan does not leave with the old copy", () => {
  const cache = new Cache(nodeHost);
  cache.set("run", headOf(planOf("same", 20)));
  cache.set("run", headOf(planOf("same", 20)));
  cache.addPlan(planOf("other", 20));
  expect(cache.plan("same")).toBe(cache.peek("run")!.run!.plan);
});

test("a plan that is larger than the cache is still kept, with its runs", () => {
  const cache = new Cache(nodeHost);
  cache.set("huge", headOf(planOf("huge", 100)));
  cache.set("small", headOf(planOf("small", 1)));
  expect(cache.peek("huge") && cache.peek("small")).toBeDefined();
});
