import { beforeAll, expect, test } from "@jest/globals";
import { RunStatus, RunStatusSchema } from "@weir/sdk/proto";
import type { Db, Document } from "mongodb";
import { addressOf } from "../../service/src/engine/support/ids.js";
import type { ListQuery, Store } from "../../service/src/store/store.js";
import { freshDatabase } from "../support/index.js";
import { commit, header, newId, openStore, run } from "./fixtures.js";

const STORED = 4000;
const PAGE = 10;
/** Room for a page and for the merging of several ranges, and far below what any one filter matches. */
const MOST_EXAMINED = 100;

/** In order, a mongos would send the documents to the shards one by one. */
const UNORDERED = { ordered: false };

const STATUSES = RunStatusSchema.values.map(({ number }): RunStatus => number).filter(Boolean);
const ids = Array.from({ length: STORED }, newId);
const some = ids.slice(100, 100 + PAGE);
const [one, parentId] = [ids[7]!, ids[0]!];
const nowMs = Date.now();

let store: Store;
let db: Db;

beforeAll(async () => {
  ({ store, db } = await openStore(freshDatabase(), { monitorCommands: true }));
  const runs = ids.map((id, index) =>
    run({
      id,
      createdUs: index,
      priority: index % 3,
      workflowName: `w${index % 2}`,
      labels: [
        ["team", `t${index % 2}`],
        ["all", "1"],
      ],
      parentId: index % 2 ? parentId : undefined,
      head: {
        status: STATUSES[index % STATUSES.length],
        dueMs: index,
        endedMs: index,
        undoFailed: index % 50 === 0,
        lanes: [`lane${index % 2}`],
      },
    }),
  );
  await store.insertRuns(runs);
  // Only a write of its header stores the time of a run's end.
  await store.writeHeaders(runs.map((each) => each.header));
  await store.insertCommits(ids.map((id, index) => commit(id, 1, { reminderMs: index })));
  await store.writeHeartbeats(ids.map((token) => ({ namespace: "ns", token, untilMs: nowMs })));
  await db.collection<Document & { _id: string }>("waits").insertMany(
    ids.map((id) => ({ _id: `${id}:0000000001:0000000000`, waiter: id, dependencies: [id] })),
    UNORDERED,
  );
  for (const name of ["snapshots", "definitions", "workflows"])
    await db.collection<{ _id: string }>(name).insertMany(
      ids.map((id) => ({ _id: `${id}-` })),
      UNORDERED,
    );
});

function list(query: Partial<ListQuery>) {
  const all = { namespace: "ns", statuses: STATUSES, labels: [], limit: PAGE, ...query };
  return [
    all,
    { ...all, statuses: [RunStatus.FAILED] },
    { ...all, after: { createdUs: STORED / 2, runId: one } },
  ].map((each) => store.listRuns(each));
}

type WithoutQuery =
  | "monitor"
  | "insertRuns"
  | "insertCommits"
  | "addWaits"
  | "writeDefinition"
  | "postNotices"
  | "subscribe"
  | "onRefusedWrite"
  | "clockMs"
  | "close";

/** Every method that searches: a new one does not compile until it is listed here or above. */
const CALLS: Record<Exclude<keyof Store, WithoutQuery>, () => Promise<unknown>> = {
  readRuns: () => store.readRuns(some.map(addressOf)),
  readCommits: () => store.readCommits(some.map((runId) => ({ runId, position: 1 }))),
  writeHeaders: () =>
    Promise.all([
      store.writeHeaders([header(one, 1)]),
      store.writeHeaders(some.map((id) => header(id, 0, { endedMs: 1 }))),
    ]),
  writeSnapshot: () => store.writeSnapshot({ runId: one, position: 1, namespace: "ns", text: "" }),
  readSnapshot: () => store.readSnapshot(one),
  // Two at once, so that one of them has to read back what it won.
  claimDue: () => Promise.all([1, 2].map(() => store.claimDue(STORED, nowMs, PAGE))),
  claimReminders: () => Promise.all([1, 2].map(() => store.claimReminders(STORED, nowMs, PAGE))),
  claimQueued: () =>
    Promise.all(
      [undefined, { priority: 1, createdUs: 0 }].map((from) => store.claimQueued("lane0", nowMs, PAGE, from)),
    ),
  listedLanes: () => store.listedLanes(["lane0", "none"]),
  clearReminders: () => store.clearReminders(some.map((runId) => ({ runId, position: 1 }))),
  listRuns: () =>
    Promise.all([
      ...list({}),
      ...list({ workflowName: "w1" }),
      ...list({ parentId }),
      ...list({ undoFailed: true }),
      ...list({ endedByMs: STORED }),
      ...list({ labels: [["team", "t1"]] }),
      ...list({
        workflowName: "w1",
        labels: [
          ["team", "t1"],
          ["all", "1"],
        ],
      }),
    ]),
  readEdges: () => store.readEdges(some),
  dropWaits: () => store.dropWaits([{ waiterId: one, belowEpoch: 2 }]),
  writeHeartbeats: () => store.writeHeartbeats([{ namespace: "ns", token: one, untilMs: nowMs }]),
  readHeartbeats: () => store.readHeartbeats(some),
  eraseRuns: () => store.eraseRuns([ids[200]!]),
  eraseCommits: () => store.eraseCommits([{ runId: ids[200]!, position: 1 }]),
  eraseJournals: () => store.eraseJournals([{ runId: ids[200]!, position: 1 }]),
  writeSetting: async () => {
    for (const value of [undefined, 1])
      await store.writeSetting({ kind: "k", namespace: "ns", key: "", value });
  },
  readFormat: () => store.readFormat(),
  readSettings: () => store.readSettings(),
  readDefinition: () => store.readDefinition("ns", "hash"),
  register: () => store.register({ namespace: "ns", name: "w", version: "1" }, "hash", true),
  resolve: () => store.resolve(some.map((name) => ({ namespace: "ns", name, version: "" }))),
};

test.each(Object.entries(CALLS))(
  "%s uses an index, with no scan and no sort in memory",
  async (_name, call) => {
    const sent: Document[] = [];
    db.client.on("commandStarted", ({ commandName, command }) => {
      if (["find", "delete", "aggregate"].includes(commandName)) sent.push(command);
      // MongoDB explains one update at a time.
      if (commandName === "update")
        sent.push(...command.updates.map((one: Document) => ({ ...command, updates: [one] })));
    });
    await call();
    db.client.removeAllListeners("commandStarted");

    expect(sent).not.toEqual([]);
    for (const { lsid, $db, $clusterTime, readConcern, writeConcern, ...explain } of sent) {
      const { queryPlanner, executionStats } = await db.command(
        { explain, verbosity: "executionStats" },
        { ignoreUndefined: true },
      );
      const plan = JSON.stringify(queryPlanner.winningPlan, (key, value) =>
        key === "rejectedPlans" ? undefined : value,
      );
      const examined = Math.max(executionStats.totalKeysExamined, executionStats.totalDocsExamined);
      const flaw =
        /"stage":"(COLLSCAN|SORT)"/.exec(plan)?.[1] ?? (examined > MOST_EXAMINED && `${examined} examined`);
      expect(flaw && { flaw, explain, plan }).toBe(false);
    }
  },
);
