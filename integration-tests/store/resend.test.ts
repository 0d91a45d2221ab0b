// Commits whose outcome is in doubt, on two replicas and the fake store, where a test can choose what each try meets.
import { expect, test } from "@jest/globals";
import { pino } from "pino";
import { compile } from "../../service/src/engine/compile.js";
import { childId, keyAddress } from "../../service/src/engine/support/ids.js";
import { byId } from "../../service/src/runtime/commit/refs.js";
import { Runtime } from "../../service/src/runtime/runtime.js";
import { Cancellation } from "../../service/src/runtime/support/cancellation.js";
import { nodeHost } from "../../service/src/runtime/support/host.js";
import { TIMING } from "../../service/src/runtime/support/timing.js";
import { type Insertion, StoreError, StoreRefusal } from "../../service/src/store/store.js";
import { FakeStore } from "../../verification/simulation/src/store/fake-store.js";
import { Tables } from "../../verification/simulation/src/store/tables.js";
import { task, workflow } from "../support/definitions.js";
import { afterFile } from "../support/index.js";
import { directLink, newId } from "./fixtures.js";

const plan = compile(workflow([task("a")]));
const REFUSAL = new StoreRefusal("no", "the disk is full");

/** Stands in for one try of an insert. `send` really makes it. */
type Try = (send: () => Promise<Insertion[]>) => Promise<Insertion[]>;

async function startReplica(tables: Tables) {
  const store = new FakeStore(tables, directLink());
  const time = { skippedMs: 0 };
  const host = { ...nodeHost, monotonicMs: () => performance.now() + time.skippedMs };
  const runtime = new Runtime({ store, host, log: pino({ level: "silent" }), sweep: false });
  afterFile(() => (runtime.context.closed = true));
  await runtime.context.clock.sync();
  await runtime.definitions.save("ns", plan);

  /** What the next tries to insert a run meet. After these, inserts simply work. */
  const tries: Try[] = [];
  const insertRuns = store.insertRuns.bind(store);
  store.insertRuns = (runs) => (tries.shift() ?? ((send) => send()))(() => insertRuns(runs));

  const request = {
    namespace: "ns",
    queue: "default",
    workerId: "w",
    costs: new Map([["a", 1]]),
    maxTasks: 1,
  };
  return {
    time,
    tries,
    create: async (id: string, origin: object = {}) => {
      const common = { namespace: "ns", key: "key", createdUs: 1, labels: [], pins: [] };
      return (await runtime.runs.create({ id, plan, origin: { ...common, ...origin }, input: "{}" })).answer;
    },
    read: (id: string) => runtime.runs.read(byId("ns", id)),
    /** A poll that waits, so that a new run's first commit leases to it. The function ends it. */
    async poll() {
      const cancellation = new Cancellation();
      const tasks = runtime.workers.poll(request, 60_000, cancellation);
      await new Promise((resolve) => setTimeout(resolve, 20));
      return () => (runtime.drain(), tasks);
    },
    async finishAndDelete(id: string) {
      const ref = byId("ns", id);
      const lease = {
        queue: "default",
        handler: "a",
        declaredCost: 1,
        workerId: "w",
        maxTasks: 1,
        maxBytes: 1e6,
      };
      await runtime.runs.submit(ref, { kind: "lease", ...lease });
      const { sequence } = (await runtime.runs.read(ref))!.run;
      const result = { kind: "output", json: "{}" } as const;
      const { revision } = await runtime.runs.submit(ref, { kind: "report", item: 0, sequence, result });
      expect(revision.run.end).toBeDefined();
      expect(await runtime.runs.delete(revision)).toBe(true);
    },
  };
}

async function twoReplicas() {
  const tables = new Tables();
  const id = childId(newId(), 1, 0, keyAddress("ns", "key"));
  return { tables, id, slow: await startReplica(tables), other: await startReplica(tables) };
}

const unanswered = () => Promise.reject(new StoreError("no answer"));

test("a run with a key that is deleted before its insert is sent again does not come back", async () => {
  const { tables, id, slow, other } = await twoReplicas();
  const endPoll = await slow.poll();
  slow.tries.push((send) =>
    send()
      .then(() => other.finishAndDelete(id))
      .then(unanswered),
  );
  await expect(slow.create(id)).rejects.toMatchObject({ kind: "not-found" });
  expect([await endPoll(), await slow.read(id), tables.runs.size]).toEqual([[], undefined, 0]);

  expect(await slow.create(keyAddress("ns", "key") + "00000000")).toMatchObject({ created: true });
});

test.each(["first", "second"])(
  "a child with a key that one replica has deleted is not created again by another, if the %s has a poll waiting",
  async (polling) => {
    const { tables, id, slow, other } = await twoReplicas();
    const parent = { id: newId(), rootId: newId(), generation: 1, accounts: [] };
    const endPoll = await (polling === "first" ? other : slow).poll();
    await other.create(id, { parent });
    await other.finishAndDelete(id);
    await expect(slow.create(id, { parent })).rejects.toMatchObject({ kind: "not-found" });
    expect(await endPoll()).toHaveLength(polling === "first" ? 1 : 0);
    expect([await slow.read(id), await other.read(id), tables.runs.size]).toEqual([undefined, undefined, 0]);
  },
);

test("a run that has only moved on by the time that its insert is sent again counts as created", async () => {
  const { id, slow, other } = await twoReplicas();
  slow.tries.push((send) =>
    send()
      .then(() => other.poll())
      .then((endPoll) => endPoll())
      .then(unanswered),
  );
  expect(await slow.create(id)).toMatchObject({ created: true });
  expect((await slow.read(id))?.position).toBeGreaterThan(0);
});

test("a commit is not sent again once a deleted run's journal could soon be gone", async () => {
  const { tables, id, slow } = await twoReplicas();
  slow.tries.push(() => ((slow.time.skippedMs += TIMING.resendMs), unanswered()));
  await expect(slow.create(id)).rejects.toThrow(StoreError);
  expect(tables.runs.size).toBe(0);
});

test("an insert that is answered later than that is not believed", async () => {
  const { id, slow } = await twoReplicas();
  const endPoll = await slow.poll();
  slow.tries.push((send) => ((slow.time.skippedMs += TIMING.resendMs), send()));
  await expect(slow.create(id)).rejects.toThrow(StoreError);
  expect(await endPoll()).toEqual([]);
});

test.each<[string, Try]>([
  ["the whole command", () => Promise.reject(REFUSAL)],
  ["its document", () => Promise.resolve([REFUSAL])],
])("a refusal of %s ends a first try, but proves nothing about an earlier one", async (_what, refused) => {
  const { id, slow } = await twoReplicas();
  slow.tries.push(refused);
  await expect(slow.create(id)).rejects.toBe(REFUSAL);

  // The first try lands only after the second has been refused, and every later one is refused too.
  const endPoll = await slow.poll();
  let land: () => Promise<unknown>;
  slow.tries.push(
    (send) => ((land = send), unanswered()),
    refused,
    (send) => land().then(() => refused(send)),
  );
  slow.tries.push(...Array<Try>(1000).fill(refused));
  expect(await slow.create(id)).toMatchObject({ created: true });
  expect(await endPoll()).toMatchObject([{ runId: id }]);
});
