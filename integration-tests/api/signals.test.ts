import { expect, test } from "@jest/globals";
import { type JsonObject } from "@bufbuild/protobuf";
import { Code } from "@connectrpc/connect";
import { RunStatus, WaitType } from "@weir/sdk/proto";
import { ALL, ANY, quorum, range, signal, task, workflow } from "../support/definitions.js";
import { byId, byKey, overBothProtocols, PATIENCE, refusal, stateOf } from "../support/driver.js";

overBothProtocols((connect) => {
  test("a run waits for its signal, which can be addressed by key and can wait for the end", async () => {
    const weir = connect();
    const run = await weir.dispatch(
      workflow([signal("approved", { resultKey: "approval" })]),
      {},
      { idempotencyKey: "k" },
    );
    expect(run).toMatchObject({
      status: RunStatus.WAITING_FOR_SIGNAL,
      wait: { type: WaitType.SIGNAL, waitingFor: ["approved"] },
    });
    const payload = { case: "data" as const, value: { by: "lead" } };
    const answer = await weir.workflows.signal({ ...byKey("k"), name: "approved", payload, wait: PATIENCE });
    expect(stateOf(answer.run!)).toEqual({ approval: { by: "lead" } });
  });

  test("early signals are kept and taken once each, oldest first", async () => {
    const weir = connect();
    const run = await weir.dispatch(
      workflow([task("a"), signal("note", { resultKey: "first" }), signal("note", { resultKey: "second" })]),
    );
    for (const n of range(3)) await weir.signal(run, "note", { n });
    await weir.work("a");
    expect(await weir.result(run)).toEqual({ first: { n: 0 }, second: { n: 1 } });
    expect((await weir.get(run)).pendingSignals).toEqual(["note"]);
  });

  test("a signal to a failed run is kept for its retry", async () => {
    const weir = connect();
    const run = await weir.dispatch(workflow([task("a"), signal("go")]));
    await weir.fail(await weir.lease("a"));
    await weir.signal(run, "go", { n: 1 });
    await weir.workflows.retryRun(byId(run));
    await weir.work("a");
    expect(await weir.result(run)).toEqual({ n: 1 });
  });

  test.each<[string, JsonObject, string[], object]>([
    ["all merges in the order of the names", ALL, ["c", "b", "a"], { from: "c" }],
    ["any gives a map even of one", { ...ANY, resultKey: "got" }, ["b"], { got: { b: { from: "b" } } }],
    [
      "a quorum counts names, not signals",
      { ...quorum(2), resultKey: "got" },
      ["c", "c", "a"],
      { got: { a: { from: "a" }, c: { from: "c" } } },
    ],
  ])("of several signals, %s", async (_, fields, sent, state) => {
    const weir = connect();
    const run = await weir.dispatch(workflow([{ waitForSignals: { names: ["a", "b", "c"], ...fields } }]));
    for (const name of sent) await weir.signal(run, name, { from: name });
    expect(await weir.result(run)).toEqual(state);
  });

  test.each<[string, JsonObject, object, object]>([
    [
      "match",
      { match: { review: { ok: true } } },
      { review: { ok: false } },
      { review: { ok: true, by: "lead" } },
    ],
    ["correlation_key", { correlationKey: "order" }, { order: 1 }, { order: 2 }],
    ["only_new", { onlyNew: true }, { n: 1 }, { n: 2 }],
  ])("a signal that the filter %s passes over stays stored", async (_, filter, ignored, taken) => {
    const weir = connect();
    const run = await weir.dispatch(workflow([task("a"), signal("go", { filter, resultKey: "got" })]), {
      order: 2,
    });
    await weir.signal(run, "go", ignored);
    await weir.work("a");
    await weir.signal(run, "go", taken);
    expect((await weir.result(run)).got).toEqual(taken);
    expect((await weir.get(run)).pendingSignals).toEqual(["go"]);
  });

  test("a signal id is taken once, and is still recognised after the run has completed", async () => {
    const weir = connect();
    const run = await weir.dispatch(workflow([signal("go"), signal("go")]));
    const duplicate = async (signalId: string) =>
      (await weir.signal(run, "go", { signalId }, { signalId })).duplicate;
    expect([await duplicate("a"), await duplicate("a"), await duplicate("b")]).toEqual([false, true, false]);
    expect(await weir.result(run)).toEqual({ signalId: "b" });
    expect(await duplicate("a")).toBe(true);
    await refusal(duplicate("c"), Code.FailedPrecondition);
  });
});
