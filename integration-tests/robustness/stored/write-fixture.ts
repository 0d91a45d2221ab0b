// `npm run fixture` runs this through jest, for its MongoDB and its helpers. `npm test` does not.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "@jest/globals";
import type { JsonObject } from "@bufbuild/protobuf";
import { RunStatus } from "@weir/sdk/proto";
import { BSON } from "mongodb";
import { FORMAT_VERSION } from "../../../service/src/store/format.js";
import { AT_ONCE, delay, forEach, range, signal, start, task, workflow } from "../../support/definitions.js";
import { byId, byName, Driver, eventually } from "../../support/driver.js";
import { startService } from "../../support/index.js";
import { openDatabase } from "../helpers.js";
import { FIXTURES, ITEM_COUNT, NAMESPACE } from "./fixture.js";

// No run has a timeout, and a lease or a delay that has long passed changes no outcome: the fixture does not age.
test("writes the fixture of the current format", async () => {
  const service = await startService();
  const database = openDatabase(service.env.WEIR_MONGODB_DATABASE);
  const weir = new Driver(service, "gRPC", NAMESPACE);
  const dispatch = (key: string, steps: JsonObject[], input: object | string = {}, fields: JsonObject = {}) =>
    weir.dispatch(workflow(steps, { name: key, ...fields }), input, {
      idempotencyKey: key,
      labels: { kept: "yes" },
    });

  await weir.workflows.registerWorkflow({
    definition: workflow([task("finish")], { name: "registered", version: "1" }),
  });
  await weir.workflows.dispatch({ ...byName("registered"), idempotencyKey: "queued" });

  await dispatch("completed", [task("early")], '{"long":12345678901234567890,"text":"żółć\\u0000"}');
  await weir.work("early", { early: true });

  await dispatch("failed", [task("early"), task("flaky")]);
  await weir.work("early", { early: true });
  await weir.fail(await weir.lease("flaky"));

  await weir.workflows.cancelRun({
    ...byId(await dispatch("cancelled", [signal("go")])),
    reason: "not needed",
  });
  await weir.workflows.pauseRun(byId(await dispatch("paused", [task("finish")])));

  const signalled = await dispatch("signal", [signal("go"), signal("kept")]);
  await weir.signal(signalled, "kept", { kept: true }, { signalId: "once" });
  await dispatch("waiter", [{ waitForWorkflow: { runId: signalled.id, resultKey: "other" } }]);
  await dispatch("gate", [{ gate: { kind: "GATE_KIND_APPROVAL" } }, task("finish")]);

  const booked = { ...task("early"), compensation: { handler: "undo" } };
  await dispatch("compensating", [booked, task("flaky")], {}, { compensateOnFailure: true });
  await weir.work("early", { early: true });
  await weir.fail(await weir.lease("flaky"));

  const children = [
    start([task("child", { costUnits: 3 })], { groupKey: "all" }),
    { waitForWorkflows: { groupKey: "all" } },
  ];
  await dispatch("tree", children, { items: [1, 2] }, { budget: { maxTreeCostUnits: 100 } });
  await weir.work("child", { finished: true });

  // Failed attempts make the journal long, and leave the run small.
  await dispatch("snapshot", [forEach({}, { retry: { ...AT_ONCE, maxAttempts: 5 } })], {
    items: range(ITEM_COUNT),
  });
  for (const leased of await weir.leaseMany("item", ITEM_COUNT)) {
    if (leased.itemIndex % 2) await weir.complete(leased, { finished: true });
    else
      await weir.report(leased, {
        outcome: { case: "error", value: { message: "no", stack: "at work\n".repeat(150) } },
      });
  }
  await eventually(async () =>
    expect(await database.collection("snapshots").countDocuments()).toBeGreaterThan(0),
  );

  await dispatch("leased", [task("slow", { lease: "8s", retry: { ...AT_ONCE, maxAttempts: 2 } })]);
  await weir.lease("slow");
  await dispatch("delayed", [delay("8s"), task("finish")]);
  expect(await service.stop()).toBe(0);

  const statuses = await database.collection("headers").distinct("status");
  expect(statuses).toContain(RunStatus.DELAYED);
  const names = (await database.listCollections().toArray()).map(({ name }) => name).sort();
  const collections = names.map(async (name) => {
    const documents = await database
      .collection(name)
      .find({}, { promoteValues: false })
      .sort("_id")
      .toArray();
    return `"${name}": [\n${documents.map((document) => BSON.EJSON.stringify(document, { relaxed: false })).join(",\n")}\n]`;
  });
  mkdirSync(FIXTURES, { recursive: true });
  writeFileSync(
    join(FIXTURES, `format-${FORMAT_VERSION}.ejson`),
    `{\n${(await Promise.all(collections)).join(",\n")}\n}\n`,
  );
}, 300_000);
