import { expect, jest, test } from "@jest/globals";
import { RunStatus } from "@weir/sdk/proto";
import { byId } from "@weir/service/dist/runtime/commit/refs.js";
import { headerOf } from "@weir/service/dist/runtime/commit/revision.js";
import { StoreError } from "@weir/service/dist/store/store.js";
import { Story } from "./story.js";

const task = (handler: string, fields = {}) => ({ task: { handler, ...fields } });
const ref = (value: string) => ({ run: { case: "runId" as const, value } });
const start = { start_workflows: { items_key: "items", definition: { name: "child", steps: [task("a")] } } };

test("a run that another replica left with queued tasks comes to rest", () =>
  Story.play(async (story, first) => {
    await story.dispatch({ timeout: "86400s", steps: [task("nobody")] });
    story.cluster.crash(first);
    await story.sleep(20_000);
    expect(story.unrest).toBeUndefined();
  }));

test("a due time that is written long after it has passed is swept", () =>
  Story.play(async (story, { runtime }) => {
    const id = await story.dispatch({ steps: [{ delay: { duration: "10s" } }] });
    await story.sleep(3000);
    const revision = (await runtime.runs.read(byId(undefined, id)))!;
    const write = (dueMs?: number) => runtime.context.store.writeHeaders([headerOf(revision, [], dueMs)]);
    await write(undefined);
    await story.sleep(20_000);
    await write(revision.run.progress.wakeAtMs);
    await story.sleep(5000);
    expect(story.run(id).end?.status).toBe(RunStatus.COMPLETED);
  }));

test("a slow replica does not create a deleted run again", () =>
  Story.play(async (story, { runtime }) => {
    const parent = await story.dispatch({ steps: [start] }, { items: [1] });
    await story.work("a");
    const { id, plan, origin } = story.run(story.run(parent).family.children.valuesArray()[0]![0]!);
    await story.sleep(100);
    await story.call("deleteRun", ref(id));
    const outcome = await runtime.runs.create({ id, plan, origin, input: "{}" }).catch(String);
    expect(outcome).toContain("no run in this namespace");
  }));

test("a replica that slept through a start does not create its erased children again", () =>
  Story.play(async (story, sleeper) => {
    const other = await story.cluster.launch();
    const { definitions } = sleeper.runtime;
    const pin = definitions.pin.bind(definitions);
    jest.spyOn(definitions, "pin").mockImplementationOnce(async (...given) => {
      sleeper.machine.freeze(400_000);
      await sleeper.machine.sleep(1);
      return pin(...given);
    });
    const parent = await story.dispatch({ steps: [start] }, { items: [1] }, sleeper);
    await story.sleep(7000);
    await story.work("a", other);
    await story.sleep(100);
    await story.call("deleteRun", ref(story.run(parent).family.children.valuesArray()[0]![0]!), other);
    await story.sleep(400_000);
    expect([story.truth.tables.runs.size, await story.poll("a")]).toEqual([1, []]);
  }));

test("a replica that missed a ledger's answer stops asking", () =>
  Story.play(async (story, other) => {
    const deaf = await story.cluster.launch();
    jest.spyOn(deaf.link, "notify").mockImplementation(() => undefined);
    const { ledgers } = deaf.runtime;
    const file = jest.spyOn(ledgers, "fileStatements").mockRejectedValue(new StoreError("no answer"));
    const id = await story.dispatch({ budget: { max_tree_runs: 5 }, steps: [start] }, { items: [1] }, deaf);
    await other.runtime.ledgers.fileStatements(story.run(id));
    await story.sleep(100);
    file.mockRestore();
    await story.work("a", other);
    await story.sleep(20_000);
    expect(story.unrest).toBeUndefined();
  }));

test("a run that ends while its wait is being stored leaves no edges", () =>
  Story.play(async (story, { runtime, machine }) => {
    const dependency = await story.dispatch({ steps: [task("nobody")] });
    const waiter = await story.dispatch(
      { steps: [task("a"), { wait_for_workflow: { state_key: "id" } }] },
      { id: dependency },
    );
    const { store } = runtime.context;
    const addWaits = store.addWaits.bind(store);
    jest
      .spyOn(store, "addWaits")
      .mockImplementationOnce((waits) => machine.sleep(500).then(() => addWaits(waits)));
    await story.work("a");
    await story.call("cancelRun", ref(waiter));
    await story.sleep(5000);
    expect(story.truth.tables.waits.size).toBe(0);
  }));
