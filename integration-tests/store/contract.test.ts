import { EventEmitter, once } from "node:events";
import { beforeAll, describe, expect, test } from "@jest/globals";
import { RunStatus } from "@weir/sdk/proto";
import { addressOf } from "../../service/src/engine/support/ids.js";
import { FORMAT_VERSION } from "../../service/src/store/format.js";
import { type ListQuery, type Notice, type Store, UNREAD } from "../../service/src/store/store.js";
import { FakeStore } from "../../verification/simulation/src/store/fake-store.js";
import { Tables } from "../../verification/simulation/src/store/tables.js";
import { freshDatabase } from "../support/index.js";
import { commit, directLink, header, newId, openStore, run } from "./fixtures.js";

/** Each opens two stores on one database. */
const PAIRS: Record<string, () => Promise<Store[]>> = {
  async MongoDB() {
    const database = freshDatabase();
    return [(await openStore(database)).store, (await openStore(database)).store];
  },
  async "the simulation's fake"() {
    const tables = new Tables();
    return [new FakeStore(tables, directLink()), new FakeStore(tables, directLink())];
  },
};

const FAR = 1e15;

describe.each(Object.keys(PAIRS))("%s", (name) => {
  let store: Store;
  let other: Store;
  beforeAll(async () => {
    [store, other] = (await PAIRS[name]!()) as [Store, Store];
  });

  const read = async (id: string) => (await other.readRuns([addressOf(id)]))[0];

  test("an address holds the first run that takes it, whatever its id", async () => {
    const first = run();
    const twin = run({ id: addressOf(first.id) + "00000000" });
    const fresh = run();
    expect(await store.insertRuns([first])).toEqual(["inserted"]);
    expect(await other.insertRuns([twin, fresh, first])).toEqual(["taken", "inserted", "taken"]);
    const stored = { first: first.first, position: 0, hasSnapshot: false };
    expect(await other.readRuns([first.id, newId(), twin.id].map(addressOf))).toEqual([
      stored,
      undefined,
      stored,
    ]);
  });

  test("of the commits that race for a position, one wins, and reads back as written", async () => {
    const id = newId();
    const rivals = [
      commit(id, 1, { writer: "a", body: "zażółć \0" }),
      commit(id, 1, { writer: "b", serial: 2 }),
    ];
    const outcomes = (
      await Promise.all([store.insertCommits([rivals[0]!]), other.insertCommits([rivals[1]!])])
    ).flat();
    expect(outcomes.toSorted()).toEqual(["inserted", "taken"]);
    const keys = [2, 1].map((position) => ({ runId: id, position }));
    expect(await store.readCommits(keys)).toEqual([undefined, rivals[outcomes.indexOf("inserted")]]);
    expect(await store.insertCommits([commit(id, 1), commit(id, 2)])).toEqual(["taken", "inserted"]);
  });

  test("large runs and commits come a part at a time, and none is reported missing", async () => {
    const body = "x".repeat(3 * 1024 * 1024);
    const runs = Array.from({ length: 8 }, () => run());
    for (const each of runs) {
      await store.insertRuns([{ ...each, first: { ...each.first, body } }]);
      await store.insertCommits([commit(each.id, 1, { body })]);
    }
    const ids = [...runs.map(({ id }) => id), newId()];
    const reads = [
      (some: string[]) => other.readRuns(some.map(addressOf)),
      (some: string[]) => other.readCommits(some.map((runId) => ({ runId, position: 1 }))),
    ];
    for (const readSome of reads) {
      const sizes: number[] = [];
      for (let left = ids; left.length > 0;) {
        const results = await readSome(left);
        expect(left.filter((_id, at) => results[at] === undefined).every((id) => id === ids[8])).toBe(true);
        sizes.push(results.filter((result) => typeof result === "object").length);
        left = left.filter((_id, at) => results[at] === UNREAD);
      }
      expect(sizes).toEqual(name === "MongoDB" ? [5, 3] : [8]);
    }
  });

  test("a header only moves forward, keeps its snapshot, and creates nothing", async () => {
    const { id, ...record } = run();
    const [missing, twin] = [newId(), addressOf(id) + "00000000"];
    await store.insertRuns([record]);
    await store.writeHeaders([header(id, 3, { hasSnapshot: true }), header(missing, 1)]);
    await store.writeHeaders([header(id, 4)]);
    await store.writeHeaders([header(id, 2), header(twin, 9)]);
    expect(await read(id)).toMatchObject({ position: 4, hasSnapshot: true });
    expect(await read(missing)).toBeUndefined();
  });

  test("equal headers are each written only to their own run, and only forward", async () => {
    const runs = [run(), run(), run(), run(), run()];
    const [a, b, ahead, succeeded, other] = runs.map(({ id }) => id) as [
      string,
      string,
      string,
      string,
      string,
    ];
    await store.insertRuns(runs);
    await store.writeHeaders([header(ahead, 5)]);
    const ended = { status: RunStatus.COMPLETED, endedMs: 7 };
    const equal = [a, b, ahead, addressOf(succeeded) + "00000000"].map((id) => header(id, 3, ended));
    await store.writeHeaders([...equal, header(other, 2, ended)]);
    const stored = await Promise.all(runs.map(({ id }) => read(id)));
    expect(stored).toMatchObject([3, 3, 5, 0, 2].map((position) => ({ position })));
  });

  test("a header at the same position replaces the due time and the lane", async () => {
    const lane = newId();
    const { id, ...record } = run({ head: { dueMs: 5, lanes: [lane] } });
    await store.insertRuns([record]);
    await store.writeHeaders([header(id, 0)]);
    expect(await store.claimDue(FAR, FAR + 1, 100)).not.toContain(id);
    expect(await store.claimQueued(lane, FAR, 1)).toEqual({ runs: [] });
  });

  test("the snapshot at the highest position is kept", async () => {
    const runId = newId();
    expect(await store.readSnapshot(runId)).toBeUndefined();
    for (const position of [2, 5, 3])
      await store.writeSnapshot({ runId, position, namespace: "ns", text: `at ${position}`, eventTypes: 7 });
    expect(await other.readSnapshot(runId)).toEqual({
      runId,
      position: 5,
      namespace: "ns",
      text: "at 5",
      eventTypes: 7,
    });
  });

  test("due runs are claimed earliest first, each by one caller, and fall due again", async () => {
    const runs = [13, 11, 12, 14, 15].map((dueMs) => run({ head: { dueMs } }));
    const ids = runs.map(({ id }) => id);
    await store.insertRuns(runs);
    expect(await store.claimDue(14, 20, 1)).toEqual([ids[1]]);
    const raced = await Promise.all([store.claimDue(14, 20, 9), other.claimDue(14, 20, 9)]);
    expect(raced.flat().sort()).toEqual([ids[0], ids[2], ids[3]].sort());
    expect(await store.claimDue(19, FAR, 9, 16)).toEqual([]);
    expect(await store.claimDue(19, FAR, 9, 15)).toEqual([ids[4]]);
    expect((await store.claimDue(20, FAR, 9)).sort()).toEqual(ids.slice(0, 4).sort());
  });

  test("a reminder is claimed from its time on, until it is cleared, and its commit stays", async () => {
    const runId = newId();
    const key = { runId, position: 2 };
    await store.insertCommits([commit(runId, 1), commit(runId, 2, { reminderMs: 10 })]);
    expect(await store.claimReminders(9, 20, 9)).toEqual([]);
    expect(await store.claimReminders(12, 20, 9, 11)).toEqual([]);
    expect(
      (await Promise.all([store.claimReminders(10, 20, 9), other.claimReminders(10, 20, 9)])).flat(),
    ).toEqual([key]);
    expect(await store.claimReminders(20, 30, 9)).toEqual([key]);
    await store.clearReminders([key, { runId, position: 7 }]);
    expect(await store.claimReminders(FAR, FAR, 9)).toEqual([]);
    expect(await store.readCommits([key])).toEqual([commit(runId, 2)]);
  });

  test("a lane gives its runs by priority, then age, once each, and makes them due", async () => {
    const lane = newId();
    const ranks = [
      { priority: 1, createdUs: 9 },
      { priority: 0, createdUs: 1 },
      { priority: 0, createdUs: 2 },
      { priority: -1, createdUs: 0 },
    ];
    const runs = ranks.map((rank, index) =>
      run({ ...rank, head: { lanes: [lane], dueMs: index === 0 ? 100 : undefined } }),
    );
    const queued = runs.map(({ id }, index) => ({ runId: id, ...ranks[index] }));
    await store.insertRuns([...runs.toReversed(), run({ priority: 5, head: { lanes: [newId()] } })]);
    expect(await store.claimQueued(lane, 200, 0)).toMatchObject({ runs: [], next: ranks[0] });
    for (const from of ranks)
      expect(await store.claimQueued(lane, 200, 0, from)).toMatchObject({ next: from });
    expect(await store.claimQueued(lane, 200, 2)).toMatchObject({ runs: queued.slice(0, 2), next: ranks[2] });
    const raced = await Promise.all([store.claimQueued(lane, FAR, 5), other.claimQueued(lane, FAR, 5)]);
    expect(raced.flatMap((claim) => claim.runs).sort((a, b) => b.priority - a.priority)).toMatchObject(
      queued.slice(2),
    );
    expect(await store.claimDue(199, FAR, 9)).toEqual([runs[0]!.id]);
    expect(await store.claimDue(200, FAR, 9)).toEqual([runs[1]!.id]);
  });

  test("a claim takes a run off all its lanes", async () => {
    const lanes = [newId(), newId()];
    const record = run({ head: { lanes } });
    await store.insertRuns([record]);
    expect((await store.claimQueued(lanes[1]!, FAR, 1)).runs).toMatchObject([{ runId: record.id }]);
    expect(await other.claimQueued(lanes[0]!, FAR, 1)).toEqual({ runs: [] });
  });

  test("a search finds every lane that has a run, past a long one", async () => {
    const [long, short, shared, empty] = [`a${newId()}`, `b${newId()}`, `c${newId()}`, newId()];
    const many = Array.from({ length: 40 }, () => run({ head: { lanes: [long] } }));
    await store.insertRuns([...many, run({ head: { lanes: [short, shared, newId()] } })]);
    expect(await other.listedLanes([long, short, shared, empty])).toEqual([long, short, shared]);
  });

  test("erasing a run frees its address, spares its journal, and never touches a successor", async () => {
    const [{ id: runId, ...record }, address] = [run(), newId()];
    await store.insertRuns([record]);
    await store.insertCommits([commit(runId, 1)]);
    await store.writeSnapshot({ runId, position: 1, namespace: "ns", text: "" });
    await store.addWaits([
      {
        waiterId: runId,
        home: "",
        homeUntilMs: 0,
        namespace: "ns",
        epoch: 9e9,
        addresses: [address],
      },
    ]);
    await store.eraseRuns([runId]);
    expect([await read(runId), await other.readSnapshot(runId), await other.readEdges([address])]).toEqual([
      undefined,
      undefined,
      [[]],
    ]);
    expect(await other.readCommits([{ runId, position: 1 }])).toEqual([commit(runId, 1)]);
    const successor = run({ id: addressOf(runId) + "00000000" });
    expect(await store.insertRuns([successor])).toEqual(["inserted"]);
    await other.eraseRuns([runId]);
    expect((await read(runId))?.first).toEqual(successor.first);
  });

  test("erasing a journal takes its reminders too, and no other run's commits", async () => {
    const [runId, neighbour] = [newId(), commit(newId(), 1)];
    const commits = [
      commit(runId, 1),
      commit(runId, 2, { reminderMs: 1 }),
      commit(runId, 3, { reminderMs: 1 }),
      neighbour,
    ];
    await store.insertCommits(commits);
    await store.eraseJournals([{ runId, position: 3 }]);
    expect(await other.readCommits(commits)).toEqual([undefined, undefined, undefined, neighbour]);
    expect(await other.claimReminders(1, FAR, 9)).toEqual([]);
  });

  test("a setting is replaced, and deleted, apart from those of other namespaces", async () => {
    const setting = { kind: "limit", namespace: "ns", key: "k", value: { tasks: 0 } };
    const abroad = { ...setting, namespace: "abroad" };
    for (const each of [{ ...setting, value: 1 }, setting, abroad]) await store.writeSetting(each);
    expect(new Set(await other.readSettings())).toEqual(new Set([setting, abroad]));
    await store.writeSetting({ ...setting, value: undefined });
    expect(await other.readSettings()).toEqual([abroad]);
  });

  test("lists filter, and page newest first through runs of the same age", async () => {
    const [namespace, parentId] = [newId(), newId()];
    const [low, high] = [newId(), newId()].sort();
    const runs = [
      run({ namespace, createdUs: 4, workflowName: "x", labels: [["k", "1"]] }),
      run({ namespace, createdUs: 3, id: high, parentId, head: { status: RunStatus.FAILED } }),
      run({
        namespace,
        createdUs: 3,
        id: low,
        labels: [
          ["k", "1"],
          ["l", "2"],
        ],
      }),
      run({ namespace, createdUs: 1, labels: [["k", "2"]] }),
    ];
    await store.insertRuns([...runs, run({ createdUs: 2 })]);
    const list = async (query: Partial<ListQuery>) => {
      const statuses = [RunStatus.RUNNING, RunStatus.FAILED];
      const found = await other.listRuns({ namespace, statuses, labels: [], limit: 9, ...query });
      return found.map(({ runId }) => runs.findIndex(({ id }) => id === runId));
    };
    expect(await list({})).toEqual([0, 1, 2, 3]);
    expect(await list({ limit: 2 })).toEqual([0, 1]);
    expect(await list({ after: { createdUs: 3, runId: high! } })).toEqual([2, 3]);
    expect(await list({ workflowName: "x" })).toEqual([0]);
    expect(await list({ parentId })).toEqual([1]);
    expect(await list({ labels: [["k", "1"]] })).toEqual([0, 2]);
    expect(await list({ labels: runs[2]!.labels })).toEqual([2]);
    await store.writeHeaders([header(runs[3]!.id, 1, { status: RunStatus.FAILED, endedMs: 7 })]);
    expect([await list({ endedByMs: 6 }), await list({ endedByMs: 7 })]).toEqual([[], [3]]);
    expect(await list({ statuses: [RunStatus.FAILED] })).toEqual([1, 3]);
  });

  test("a failed compensation is listed from the insert or the header that says so, until one does not", async () => {
    const namespace = newId();
    const runs = [true, false, false].map((undoFailed, age) =>
      run({ namespace, createdUs: 9 - age, head: { undoFailed } }),
    );
    const [born, later, spared] = runs.map(({ id }) => id) as [string, string, string];
    const list = async (undoFailed: boolean) => {
      const query = { namespace, statuses: [RunStatus.RUNNING], labels: [], limit: 9, undoFailed };
      return (await other.listRuns(query)).map(({ runId }) => runId);
    };
    await store.insertRuns(runs);
    expect(await list(true)).toEqual([born]);
    const ended = { endedMs: 7 };
    await store.writeHeaders([header(later, 1, { ...ended, undoFailed: true }), header(spared, 1, ended)]);
    expect(await list(true)).toEqual([born, later]);
    await store.writeHeaders([header(born, 1), header(later, 2, { undoFailed: false })]);
    expect([await list(true), await list(false)]).toEqual([[], [born, later, spared]]);
  });

  test("a wait's edges are found from each dependency, until its epoch is dropped", async () => {
    const [waiterId, neighbour] = [newId(), newId()];
    const many = Array.from({ length: 120 }, newId);
    const [first, last, later] = [many[0]!, many[119]!, newId()];
    const edge = { waiterId, home: "me", homeUntilMs: 7 };
    await store.addWaits([{ ...edge, namespace: "ns", epoch: 9, addresses: many }]);
    await other.addWaits([{ ...edge, home: "late", namespace: "ns", epoch: 9, addresses: many }]);
    await store.addWaits([{ ...edge, namespace: "ns", epoch: 10, addresses: [later] }]);
    expect(await other.readEdges([first, newId(), last, first])).toEqual([[edge], [], [edge], [edge]]);
    await store.addWaits([{ ...edge, waiterId: neighbour, namespace: "ns", epoch: 1, addresses: [first] }]);
    await store.dropWaits([{ waiterId, belowEpoch: 10 }]);
    expect(await other.readEdges([first, last, later])).toEqual([
      [{ ...edge, waiterId: neighbour }],
      [],
      [edge],
    ]);
  });

  test("the latest heartbeat is kept", async () => {
    const [token, nowMs] = [newId(), Date.now()];
    await store.writeHeartbeats([5, 9].map((ms) => ({ namespace: "ns", token, untilMs: nowMs + ms })));
    await store.writeHeartbeats([{ namespace: "ns", token, untilMs: nowMs }]);
    expect(await other.readHeartbeats([newId(), token])).toEqual([
      undefined,
      { untilMs: nowMs + 9, broken: false },
    ]);
  });

  test("a heartbeat clears the mark of a broken stream, and keeps its count of tasks", async () => {
    const beat = { namespace: "ns", token: newId(), untilMs: Date.now() };
    await store.writeHeartbeats([{ ...beat, peers: 7, broken: true }]);
    expect(await other.readHeartbeats([beat.token])).toMatchObject([{ peers: 7, broken: true }]);
    await store.writeHeartbeats([beat]);
    expect(await other.readHeartbeats([beat.token])).toMatchObject([{ peers: 7, broken: false }]);
  });

  test("a definition is stored once, in its namespace", async () => {
    await store.writeDefinition("ns", "hash", "first");
    await other.writeDefinition("ns", "hash", "second");
    expect(await other.readDefinition("ns", "hash")).toBe("first");
    expect(await other.readDefinition("another", "hash")).toBeUndefined();
  });

  test("a version keeps its first hash, and becomes the default when new or on request", async () => {
    const at = (version: string) => ({ namespace: "ns", name: "flow", version });
    const byDefault = async () => (await other.resolve([at("")]))[0];
    expect(await store.register(at("1"), "a", false)).toBe("a");
    expect(await byDefault()).toBeUndefined();
    await store.register(at("2"), "b", undefined);
    expect(await store.register(at("1"), "c", true)).toBe("a");
    await store.register(at("1"), "a", undefined);
    expect(await byDefault()).toBe("b");
    await store.register(at("1"), "a", true);
    await store.register(at("2"), "b", undefined);
    expect(await other.resolve([at(""), at("2"), at("3"), { ...at("1"), namespace: "x" }])).toEqual([
      "a",
      "b",
      undefined,
      undefined,
    ]);
  });

  test("a claim brings a run's first commit, unless its header knows of a later one", async () => {
    const lane = newId();
    const [fresh, moved] = [
      run({ createdUs: 1, head: { lanes: [lane] } }),
      run({ createdUs: 2, head: { lanes: [lane] } }),
    ];
    await store.insertRuns([fresh, moved]);
    await store.writeHeaders([{ ...moved.header, position: 1 }]);
    const { runs } = await store.claimQueued(lane, FAR, 2);
    expect(runs.map(({ first }) => first?.body)).toEqual([fresh.first.body, undefined]);
  });

  test("a subscriber hears a gap, and from then on what other writers post", async () => {
    const heard: unknown[] = [];
    const events = new EventEmitter();
    const subscribed = once(events, "gap");
    const posted = once(events, "notice");
    await store.postNotices("me", [{ kind: "settings" }], 1);
    other.subscribe("other", {
      gap: () => events.emit("gap"),
      notices(...told) {
        heard.push(told);
        events.emit("notice");
      },
    });
    await subscribed;
    const notice: Notice = { kind: "queued", lane: "l", priority: 1, createdUs: 2 };
    await other.postNotices("other", [{ kind: "contended", runId: newId() }], 2);
    await store.postNotices("me", [notice], 3);
    await posted;
    expect(heard).toEqual([[[notice], 3]]);
  });

  test("the format is the current one", async () => {
    expect(await store.readFormat()).toBe(FORMAT_VERSION);
  });

  test("the clock counts milliseconds since 1970", async () => {
    expect(Math.abs((await store.clockMs()) - Date.now())).toBeLessThan(3_600_000);
  });
});

test("MongoDB's waits keep evenly spread entries, once, however often a replica starts", async () => {
  const database = freshDatabase();
  await openStore(database);
  const { db } = await openStore(database);
  const kept = await db.collection("waits").distinct("dependencies");
  expect(kept.map((prefix) => parseInt(prefix, 16))).toEqual([...Array(4096).keys()]);
  expect(await db.collection("waits").countDocuments()).toBe(256);
});
