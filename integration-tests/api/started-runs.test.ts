import { expect, test } from "@jest/globals";
import { type JsonObject } from "@bufbuild/protobuf";
import { RunStatus } from "@weir/sdk/proto";
import { delay, quorum, signal, start, task, workflow } from "../support/definitions.js";
import { byId, overBothProtocols, stateOf } from "../support/driver.js";

overBothProtocols((connect) => {
  test("a planner starts a group of agents, and goes on with a quorum of them", async () => {
    const weir = connect();
    const run = await weir.dispatch(
      workflow([
        task("plan"),
        start([task("agent")], { groupKey: "researchers" }),
        { waitForWorkflows: { groupKey: "researchers", ...quorum(2), resultKey: "agent_results" } },
        task("synthesize"),
      ]),
    );
    await weir.work("plan", { items: [{ topic: "a" }, { topic: "b" }, { topic: "c" }] });
    const [first, slow, last] = await weir.leaseMany("agent", 3);
    expect((await weir.until(run, RunStatus.WAITING_FOR_WORKFLOWS)).wait).toMatchObject({
      groupKey: "researchers",
      quorum: 2,
      totalCount: 3,
    });
    await weir.complete(first!, { found: 1 });
    await weir.complete(last!, { found: 2 });
    expect(stateOf(await weir.work("synthesize")).agent_results).toEqual({
      [first!.runId]: { ...stateOf(first!), found: 1 },
      [last!.runId]: { ...stateOf(last!), found: 2 },
    });
    expect(await weir.complete(slow!)).toBe("taken");
  });

  test.each<[string, JsonObject, object[]]>([
    [
      "its item and index",
      {},
      [
        { topic: "a", start_item_index: 0 },
        { item: 7, start_item_index: 1 },
      ],
    ],
    [
      "the parent's too if inherited, less the items and result keys",
      { inheritState: true, payloadKey: "n" },
      [
        { brief: 42, topic: "a", start_item_index: 0 },
        { brief: 42, topic: "parent", n: 7, start_item_index: 1 },
      ],
    ],
  ])("a child's state is %s", async (_, fields, states) => {
    const weir = connect();
    const input = { items: [{ topic: "a" }, 7], brief: 42, topic: "parent", ids: "stale" };
    const parent = await weir.outcome([start([delay("0s")], { resultKey: "ids", ...fields })], input);
    expect(await Promise.all(stateOf(parent).ids.map((id: string) => weir.result({ id })))).toEqual(states);
  });

  test("a child has its own version, hash and budget, and outlives a cancelled parent", async () => {
    const weir = connect();
    const definition = {
      name: "agent",
      version: "v7",
      budget: { maxTransitions: 1 },
      steps: [task("agent")],
    };
    const { definitionHash } = await weir.workflows.registerWorkflow({
      definition: workflow(definition.steps, definition),
    });
    const steps = [start([], { definition }), signal("never")];
    const parent = await weir.dispatch(
      workflow(steps, { budget: { maxTransitions: 9 } }),
      { items: [1] },
      { labels: { team: "a" } },
    );
    const leased = await weir.lease("agent");
    await weir.workflows.cancelRun(byId(parent));
    await weir.complete(leased);
    expect(await weir.ended({ id: leased.runId })).toMatchObject({
      status: RunStatus.COMPLETED,
      definitionVersion: "v7",
      definitionHash,
      budget: { limits: { maxTransitions: 1 } },
      startedByRunId: parent.id,
      rootRunId: parent.id,
      labels: { team: "a" },
    });
  });

  test("starting a group again replaces it", async () => {
    const weir = connect();
    const steps = [
      start([signal("never")], { groupKey: "group" }),
      start([delay("0s")], { groupKey: "group" }),
      { waitForWorkflows: { groupKey: "group", resultKey: "states" } },
    ];
    const state = stateOf(await weir.outcome(steps, { items: [1, 2] }));
    expect(Object.keys(state.states).sort()).toEqual(state.started_workflow_ids.sort());
  });
});
