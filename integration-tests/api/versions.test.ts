import { createHash } from "node:crypto";
import { expect, test } from "@jest/globals";
import { Code } from "@connectrpc/connect";
import { RunStatus } from "@weir/sdk/proto";
import { delay, quorum, signal, task, workflow } from "../support/definitions.js";
import { byName, overBothProtocols, refusal } from "../support/driver.js";

const sha256 = (text: string) => createHash("sha256").update(text).digest("hex");

// The hashes are stored and shown to users, so none of these may ever change.
const VECTORS = [
  {
    about: "the smallest definition",
    definition: workflow([{ task: { handler: "greet" } }], { name: "hello" }),
    canonical: '{"name":"hello","steps":[{"task":{"handler":"greet"}}]}',
    hash: "2c58ae93e4fa64c746d4e25b31668735e201d04a8517d9338c1790dc71e52c20",
  },
  {
    about: "budgets, with a limit of zero and a 64-bit one",
    definition: workflow([task("plan", { costUnits: 0 })], {
      version: "research.v2",
      priority: 0,
      budget: {
        maxTransitions: 20,
        maxForEachItems: 12,
        maxStateBytes: 32768,
        maxCostUnits: 40,
        maxStartedWorkflows: 0,
      },
    }),
    canonical:
      '{"budget":{"max_cost_units":"40","max_for_each_items":12,"max_started_workflows":0,"max_state_bytes":32768,"max_transitions":20},' +
      '"name":"test","steps":[{"name":"plan","task":{"cost_units":"0","handler":"plan"}}],"version":"research.v2"}',
    hash: "cf4d882a8a8480c0cb4bcc696402c4c091c8cad4370656f69157ee6b17011b04",
  },
  {
    about: "durations, enums, Unicode and a filter",
    definition: workflow(
      [
        delay("1.5s"),
        {
          waitForSignals: { names: ["b", "a"], ...quorum(1), filter: { match: { z: 1.0, a: [true, null] } } },
        },
      ],
      { name: "żółć 🌊" },
    ),
    canonical:
      '{"name":"żółć 🌊","steps":[{"delay":{"duration":"1.500s"}},' +
      '{"wait_for_signals":{"filter":{"match":{"a":[true,null],"z":1}},"mode":"WAIT_MODE_QUORUM","names":["b","a"],"quorum":1}}]}',
    hash: "ff8022bfd5c1e0547fa1d77c2c1d1a2e7b9b6869eeb0831081328cf5d4e4ebe3",
  },
];

const version = (label: string) => workflow([task(label)], { name: "research", version: label });

overBothProtocols((connect) => {
  test.each(VECTORS)("the hash of $about is fixed", async ({ definition, canonical, hash }) => {
    const weir = connect();
    expect(sha256(canonical)).toBe(hash);
    expect((await weir.workflows.registerWorkflow({ definition })).definitionHash).toBe(hash);
    const request = { idempotencyKey: "key", labels: { a: "b" }, budget: { maxTransitions: 5 } };
    expect((await weir.dispatch(definition, { input: 1 }, request)).definitionHash).toBe(hash);
  });

  test("a run's status shows its version, hash, key and budget", async () => {
    const weir = connect();
    const definition = workflow([task("plan"), task("draft")], {
      name: "research_run",
      version: "research.v2",
      budget: { maxTransitions: 20 },
    });
    const run = await weir.dispatch(definition, { brief_id: 42 }, { idempotencyKey: "brief:42:research" });
    await weir.work("plan");
    await weir.work("draft");
    expect(await weir.ended(run)).toMatchObject({
      status: RunStatus.COMPLETED,
      workflowName: "research_run",
      definitionVersion: "research.v2",
      definitionHash: expect.stringMatching(/^[0-9a-f]{64}$/),
      idempotencyKey: "brief:42:research",
      budget: { limits: { maxTransitions: 20 }, usage: { transitions: 2, costUnits: 2n, stateBytes: 15 } },
    });
  });

  test("a version can be registered again, but not with another definition", async () => {
    const { workflows } = connect();
    const first = await workflows.registerWorkflow({ definition: version("v1") });
    expect(await workflows.registerWorkflow({ definition: version("v1") })).toEqual(first);
    await refusal(
      workflows.registerWorkflow({ definition: { ...version("v1"), priority: 1 } }),
      Code.AlreadyExists,
    );
  });

  test("a new version becomes the default unless told not to, and a known one only if told to", async () => {
    const { workflows } = connect();
    const defaultAfter = async (label: string, makeDefault?: boolean) => {
      await workflows.registerWorkflow({ definition: version(label), makeDefault });
      return (await workflows.dispatch(byName("research"))).run!.definitionVersion;
    };
    expect(await defaultAfter("v1")).toBe("v1");
    expect(await defaultAfter("v2")).toBe("v2");
    expect(await defaultAfter("v1")).toBe("v2");
    expect(await defaultAfter("v3", false)).toBe("v2");
    expect(await defaultAfter("v1", true)).toBe("v1");
    expect((await workflows.dispatch(byName("research", "v3"))).run!.definitionVersion).toBe("v3");
  });

  test("a run, and the children that it names, keep the definitions of its dispatch", async () => {
    const weir = connect();
    const parent = (last: string) =>
      workflow(
        [signal("go"), { startWorkflows: { itemsKey: "items", workflow: { name: "research" } } }, task(last)],
        {
          version: last,
        },
      );
    await weir.workflows.registerWorkflow({ definition: version("v1") });
    await weir.workflows.registerWorkflow({ definition: parent("old") });
    const run = (await weir.workflows.dispatch(byName("test"))).run!;
    await weir.workflows.registerWorkflow({ definition: version("v2") });
    await weir.workflows.registerWorkflow({ definition: parent("new") });

    await weir.signal(run, "go", { items: [1] });
    await weir.work("old");
    const [id] = (await weir.result(run)).started_workflow_ids;
    expect((await weir.get({ id })).definitionVersion).toBe("v1");
  });

  test("a definition that was dispatched once can be named by its hash", async () => {
    const weir = connect();
    const { definitionHash } = await weir.dispatch(version("v1"));
    const request = { target: { case: "definitionHash" as const, value: definitionHash } };
    expect((await weir.workflows.dispatch(request)).run).toMatchObject({
      definitionHash,
      definitionVersion: "v1",
    });
    await refusal(connect().workflows.dispatch(request), Code.NotFound);
  });
});
