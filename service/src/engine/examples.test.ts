import { describe, expect, test } from "@jest/globals";
import { breach, range, scenario, task } from "../../test/scenario.js";

const researchRun = {
  name: "research_run",
  version: "research.v2",
  budget: {
    max_transitions: 20,
    max_for_each_items: 12,
    max_state_bytes: 32768,
    max_cost_units: 40,
    max_started_workflows: 8,
  },
  steps: [
    task("plan"),
    { for_each: { items_key: "tasks", result_key: "results", task: { handler: "execute" } } },
  ],
};
const research = (tasks: number) =>
  scenario(researchRun, { brief_id: 42 }, { origin: { key: "brief:42:research" } }).work({
    tasks: range(tasks),
  });

describe("a planner with guardrails", () => {
  test("shows its version, hash, key, limits and usage", () => {
    const s = research(12);
    for (const leased of s.lease()) s.succeed(leased);
    expect(s.status).toBe("COMPLETED");
    expect(s.run).toMatchObject({
      plan: { version: "research.v2", hash: expect.stringMatching(/^[0-9a-f]{64}$/) },
      origin: { key: "brief:42:research" },
      budget: {
        maxTransitions: 20,
        maxForEachItems: 12,
        maxStateBytes: 32768,
        maxCostUnits: 40,
        maxStartedWorkflows: 8,
      },
      usage: { transitions: 2, costUnits: 13 },
    });
  });

  test("is stopped when it plans too much, and keeps its plan", () => {
    const s = research(13);
    expect([s.breach, s.state.tasks]).toEqual([breach("max_for_each_items", 12, 13), range(13)]);
  });

  test("can run out of money well within its transitions", () => {
    const s = scenario({ ...researchRun, steps: [task("plan", { cost_units: 15, next_steps: ["plan"] })] });
    s.work({ _next_step: "plan" }).work({ _next_step: "plan" });
    expect(s.breach).toEqual(breach("max_cost_units", 40, 45));
  });
});

describe("runs that depend on each other", () => {
  test.each([
    [{ mode: "WAIT_MODE_ALL" }, 3],
    [{ mode: "WAIT_MODE_QUORUM", quorum: 2 }, 2],
  ])(
    "an editorial follows research, and a synthesis in %j follows both and a legal review",
    (mode, needed) => {
      const first = research(1);
      const editorial = scenario([
        { wait_for_workflow: { run_id: first.id, result_key: "research" } },
        task("draft"),
      ]).look();
      const legal = scenario([task("review")]);
      const runs = [first, editorial, legal];
      const wait = { run_ids: runs.map(({ id }) => id), result_key: "dependencies", ...mode };
      const synthesis = scenario([{ wait_for_workflows: wait }, task("publish")]).look();

      expect(editorial.hear(first.work()).state).toEqual({ research: first.state });
      synthesis
        .hear(first)
        .hear(editorial.work({ summary: "draft" }))
        .hear(legal.work({ summary: "fine" }));
      expect(synthesis.work().status).toBe("COMPLETED");
      expect(synthesis.state.dependencies).toEqual(
        Object.fromEntries(runs.slice(0, needed).map(({ id, state }) => [id, state])),
      );
    },
  );

  test("a follow-up finds its parent, and an aggregator its winner, by ids in the input", () => {
    const [slow, fast] = [research(1), research(0)];
    const followUp = [
      { wait_for_workflow: { state_key: "parent_workflow_id", result_key: "parent" } },
      task("finalize"),
    ];
    expect(scenario(followUp, { parent_workflow_id: fast.id }).look().work().state.parent).toEqual(
      fast.state,
    );
    const aggregator = [
      { wait_for_workflows: { state_key: "dependency_ids", mode: "WAIT_MODE_ANY", result_key: "winner" } },
    ];
    expect(scenario(aggregator, { dependency_ids: [slow.id, fast.id] }).look().state.winner).toEqual({
      [fast.id]: fast.state,
    });
  });

  test("a brief starts agents, and goes on with the first two", () => {
    const definition = { name: "agent_run", steps: [task("research")] };
    const brief = scenario([
      task("plan_topics"),
      { start_workflows: { items_key: "agent_tasks", definition, group_key: "researchers" } },
      {
        wait_for_workflows: {
          group_key: "researchers",
          mode: "WAIT_MODE_QUORUM",
          quorum: 2,
          result_key: "agent_results",
        },
      },
      task("synthesize"),
    ]);
    const [a, , c] = brief.work({ agent_tasks: ["a", "b", "c"] }).createChildren();
    expect(brief.look().hear(c!.work({ found: 3 })).status).toBe("WAITING_FOR_WORKFLOWS");
    expect(brief.hear(a!.work({ found: 1 })).work().state.agent_results).toEqual({
      [a!.id]: { item: "a", start_item_index: 0, found: 1 },
      [c!.id]: { item: "c", start_item_index: 2, found: 3 },
    });
  });
});
