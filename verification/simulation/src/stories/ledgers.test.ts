import { afterEach, expect, jest, test } from "@jest/globals";
import { LEDGER_BOUNDS } from "@weir/service/dist/engine/ledger/granting.js";
import { refOf } from "@weir/service/dist/runtime/commit/refs.js";
import { StoreError } from "@weir/service/dist/store/store.js";
import { Story } from "./story.js";

const USUAL = { ...LEDGER_BOUNDS };
afterEach(() => void Object.assign(LEDGER_BOUNDS, USUAL));

const MINUTE_MS = 60_000;
const scope = { scope: { case: "group" as const, value: "crm" } };
const perCustomer = { steps: [{ task: { handler: "a", limit_group: "crm", limit_group_key: "customer" } }] };
const ref = (value: string) => ({ run: { case: "runId" as const, value } });

async function heldCustomers(story: Story, count: number) {
  await story.call("setLimit", { limit: { scope, maxTasks: 0 } });
  for (let customer = 0; customer < count; customer++) await story.dispatch(perCustomer, { customer });
  expect(await story.poll("a")).toEqual([]);
  await story.sleep(15_000);
}

async function drain(story: Story) {
  const served: string[] = [];
  for (let tasks = await story.poll("a"); tasks.length > 0; tasks = await story.poll("a")) {
    for (const task of tasks) await story.complete(task).then(() => served.push(task.runId));
  }
  return served;
}

test("customers that a limit holds cost no writes, hear when it is raised, and leave no ledgers", () =>
  Story.play(async (story, { runtime }) => {
    await heldCustomers(story, 20);
    const writes = (["insertCommits", "writeHeaders"] as const).map((name) =>
      jest.spyOn(runtime.context.store, name),
    );
    await story.sleep(MINUTE_MS);
    for (const write of writes) expect(write).not.toHaveBeenCalled();

    await story.call("setLimit", { limit: { scope, maxTasks: 1 } });
    expect(await drain(story)).toHaveLength(20);
    await story.sleep(7 * MINUTE_MS);
    const stored = [...story.truth.tables.commits.values()].map(({ namespace }) => namespace);
    expect([story.ledgers, story.truth.tables.runs.size, new Set(stored)]).toEqual([
      [],
      20,
      new Set(["default"]),
    ]);
  }));

test("they hear of it though the replica that raised it died at once", () =>
  Story.play(async (story, first) => {
    await heldCustomers(story, 3);
    jest.spyOn(first.runtime.context.store, "listRuns").mockRejectedValue(new StoreError("no answer"));
    await story.call("deleteLimit", { scope });
    story.cluster.crash(first);
    await story.sleep(20_000);
    expect(await drain(story)).toHaveLength(3);
  }));

test("a ledger that never empties has its journal trimmed, but for the pages of its line", () =>
  Story.play(async (story) => {
    Object.assign(LEDGER_BOUNDS, { line: 4, page: 2 });
    await story.call("setLimit", { limit: { scope, maxTasks: 1 } });
    const dispatch = (priority: number) => story.dispatch({ ...perCustomer, priority }, { customer: 1 });
    async function keepBusy(minutes: number) {
      for (let left = 6 * minutes; left > 0; left--) {
        const [task] = await story.poll("a");
        await dispatch(1);
        await story.poll("a");
        await story.sleep(8000);
        await story.complete(task!);
      }
    }
    await dispatch(1);
    await keepBusy(15);
    const { ledger, versions } = story.ledgers[0]!;
    const kept = [...story.truth.tables.commits.values()].filter(({ runId }) => runId === ledger.id);
    expect(kept.length).toBeLessThan(0.7 * versions.length);

    const patient: string[] = [];
    while (patient.length < 10) patient.push(await dispatch(0));
    await keepBusy(10);
    const { runtime } = await story.cluster.launch();
    expect((await runtime.runs.read(refOf(ledger)))?.ledger.pages.size).toBeGreaterThan(0);
    expect((await drain(story)).slice(1)).toEqual(patient);
  }));

async function endedTree(story: Story) {
  const id = await story.dispatch({
    budget: { max_tree_cost_units: 5 },
    steps: [{ task: { handler: "a" } }],
  });
  await story.work("a");
  await story.sleep(2000);
  expect(story.ledgers).toHaveLength(1);
  return id;
}

test("a tree's ledger goes though a crash came between its root's deletion and its own", () =>
  Story.play(async (story, first) => {
    const id = await endedTree(story);
    jest.spyOn(first.runtime.ledgers, "deleteTree").mockResolvedValue();
    await story.call("deleteRun", ref(id));
    story.cluster.crash(first);
    await story.sleep(6 * MINUTE_MS);
    expect(story.ledgers).toEqual([]);
  }));

test("the ledger of a deleted tree does not come back", () =>
  Story.play(async (story, { runtime }) => {
    const id = await endedTree(story);
    const { run: longAgo } = story.truth
      .account(id)
      .versions.find(({ run }) => run.memberships.valuesArray().some(({ answered }) => !answered))!;
    await story.call("deleteRun", ref(id));
    await runtime.ledgers.fileStatements(longAgo);
    await story.sleep(2000);
    expect(story.ledgers).toEqual([]);
  }));
