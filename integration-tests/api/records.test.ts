import { Code } from "@connectrpc/connect";
import { expect, test } from "@jest/globals";
import { RunStatus } from "@weir/sdk/proto";
import { delay, signal, task, workflow } from "../support/definitions.js";
import { byId, inline, overBothProtocols, refusal } from "../support/driver.js";

overBothProtocols((connect) => {
  test("signal-with-start starts one run and delivers each signal once", async () => {
    const weir = connect();
    const send = (name: string) =>
      weir.workflows.dispatch({
        ...inline(workflow([signal("paid"), signal("shipped")])),
        idempotencyKey: "order",
        signal: { name, signalId: name, payload: { case: "data", value: { [name]: true } } },
      });
    expect(await send("shipped")).toMatchObject({ created: true, duplicateSignal: false });
    expect(await send("shipped")).toMatchObject({ created: false, duplicateSignal: true });
    expect(await weir.result((await send("paid")).run!)).toEqual({ paid: true, shipped: true });
    expect((await send("paid")).duplicateSignal).toBe(true);
  });

  test("a retry with an id happens once, even if the run has failed again", async () => {
    const weir = connect();
    const run = await weir.dispatch(workflow([task("a")]));
    for (const status of [RunStatus.RUNNING, RunStatus.FAILED]) {
      await weir.fail(await weir.lease("a"));
      expect((await weir.workflows.retryRun({ ...byId(run), retryId: "1" })).run?.status).toBe(status);
    }
  });

  test("a history's pages add up to what a watch shows", async () => {
    const weir = connect();
    const run = await weir.outcome([delay("0s"), delay("0s")]);
    const page = (afterSequence: bigint) =>
      weir.workflows.listEvents({ ...byId(run), afterSequence, pageSize: 3 });
    const pages = [await page(0n), await page(3n)];
    expect(pages.map(({ more }) => more)).toEqual([true, false]);
    expect(pages.flatMap(({ events }) => events)).toEqual(await weir.events(run));
  });

  test("an export is one JSON document, and its hash gives the definition", async () => {
    const weir = connect();
    const definition = workflow([delay("0s")], { version: "v1", budget: { maxTransitions: 5 } });
    const run = await weir.dispatch(definition, { v: "🦆" }, { idempotencyKey: "k" });
    let json = "";
    for await (const { jsonPiece } of weir.workflows.exportRun(byId(run))) json += jsonPiece;
    expect(JSON.parse(json)).toMatchObject({
      definition: { name: "test" },
      definition_version: "v1",
      definition_hash: run.definitionHash,
      idempotency_key: "k",
      budget: { limits: { max_transitions: 5 } },
      state: { v: "🦆" },
      events: ["1", "2", "3", "4"].map((sequence) => ({ sequence })),
    });
    const { definitionHash } = run;
    expect((await weir.workflows.getDefinition({ definitionHash })).definition).toEqual(definition);
    await refusal(connect().workflows.getDefinition({ definitionHash }), Code.NotFound);
  });
});
