import type { JsonObject } from "@bufbuild/protobuf";
import { beforeAll, expect, test } from "@jest/globals";
import { FailureReason, RunStatus } from "@weir/sdk/proto";
import { ANY, range, signal, task, workflow } from "../support/definitions.js";
import { Driver } from "../support/driver.js";
import { type Service, startService } from "../support/service.js";

let first: Service;
let second: Service;
beforeAll(async () => {
  first = await startService();
  second = await first.replica();
});

const waitFor = (keys: string[], fields: JsonObject = {}) => ({
  waitForWorkflows: { runIds: keys, byKey: true, ...fields },
});
const keyed = (weir: Driver, idempotencyKey: string, ...steps: JsonObject[]) =>
  weir.dispatch(workflow(steps), {}, { idempotencyKey });

test("a run that waits for itself is a deadlock", async () => {
  const weir = new Driver(first);
  const run = await keyed(weir, "a", waitFor(["a"]));
  expect(await weir.failure(run)).toMatchObject({ reason: FailureReason.DEADLOCK, cycle: [run.id, run.id] });
});

test("pairs that two replicas close at once are all found", async () => {
  const weir = new Driver(first);
  const other = new Driver(second, "gRPC", weir.namespace);
  await Promise.all(
    range(10).map(async (n) => {
      const pair = await Promise.all([
        keyed(weir, `a${n}`, waitFor([`b${n}`])),
        keyed(other, `b${n}`, waitFor([`a${n}`])),
      ]);
      const failures = await Promise.all(pair.map((run) => weir.failure(run)));
      expect(failures.map(({ reason }) => reason)).toContain(FailureReason.DEADLOCK);
    }),
  );
});

test("a long cycle is given in order, and all its runs fail", async () => {
  const weir = new Driver(first);
  const ids: string[] = [];
  for (const n of range(15)) ids.push((await keyed(weir, `r${n}`, waitFor([`r${(n + 1) % 15}`]))).id);
  const failures = await Promise.all(ids.map((id) => weir.failure({ id })));
  const at = failures.findIndex(({ reason }) => reason === FailureReason.DEADLOCK);
  expect(failures[at]!.cycle).toEqual([...ids.slice(at), ...ids.slice(0, at + 1)]);
});

test("a diamond of runs not yet dispatched is no cycle, and results go by key", async () => {
  const weir = new Driver(first);
  const top = await keyed(weir, "top", waitFor(["left", "right"], { resultKey: "sides" }));
  expect(top.wait).toMatchObject({ byKey: true, remaining: ["left", "right"] });
  for (const side of ["left", "right"]) await keyed(weir, side, waitFor(["bottom"]));
  await keyed(new Driver(second, "gRPC", weir.namespace), "bottom", task("build"));
  await weir.work("build", { built: 1 });
  expect(await weir.result(top)).toEqual({ sides: { left: { built: 1 }, right: { built: 1 } } });
});

test.each(["completes", "fails"])("a cycle with a way out lasts until that %s", async (how) => {
  const weir = new Driver(first);
  await keyed(weir, "out", task("out"));
  const a = await keyed(weir, "a", waitFor(["b", "out"], ANY));
  const b = await keyed(weir, "b", waitFor(["a"]));
  const leased = await weir.lease("out");
  if (how === "completes") {
    await weir.complete(leased, { v: 1 });
    expect(await weir.result(b)).toEqual({ v: 1 });
  } else {
    await weir.fail(leased);
    const failures = [await weir.failure(a), await weir.failure(b)];
    expect(failures.map(({ reason }) => reason)).toContain(FailureReason.DEADLOCK);
  }
});

test("a cycle through a wait with a timeout ends by that timeout", async () => {
  const weir = new Driver(first);
  const b = await keyed(weir, "b", waitFor(["a"]));
  await keyed(weir, "a", { ...waitFor(["b"]), timeout: "0.5s", onTimeout: "_end" }, signal("never"));
  expect((await weir.ended(b)).status).toBe(RunStatus.COMPLETED);
});
