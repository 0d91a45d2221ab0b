import { expect, test } from "@jest/globals";
import { RunStatus } from "@weir/sdk/proto";
import type { Told } from "../client.js";
import { check } from "./check.js";
import { recoveries } from "./recovery.js";
import type { Commit, StoredRun } from "./stored.js";

const STAMP = "stamp/w/0";
const output = JSON.stringify({ stamp: STAMP });
const dispatched = { type: "runDispatched", origin: { key: "k" }, limits: { maxCostUnits: 1 } };
const leased = { type: "taskLeased", item: 0, attempt: 1, worker: "w", cost: 1 };
const completed = { type: "taskCompleted", item: 0, attempt: 1, output, cost: 1 };
const signalled = { type: "signalReceived", id: "s" };
const ended = { type: "runCompleted" };

/** One commit a second, each with one event. */
function runOf(events: object[], id = "r"): StoredRun {
  const commits = events.map((event, n) => ({ position: n, after: n, timeMs: n * 1000, events: [event] }));
  return { id, listedStatus: RunStatus.COMPLETED, commits: commits as Commit[] };
}

const good = runOf([dispatched, leased, completed, signalled, ended]);
const told: Told = {
  key: "k",
  dispatches: [{ id: "r", created: true }],
  signals: [{ id: "s", duplicate: false }],
  watched: [1, 2, 3, 4, 5],
  end: "runCompleted",
  stateJson: output,
};
const handed = { stamp: STAMP, runId: "r", taskId: "t", item: 0, attempt: 1 };

const deed = (kind: string, timeMs = 0) => ({ kind, runId: "r", taskId: "t", timeMs });
const spender = (cost: number) =>
  runOf([{ ...dispatched, origin: { key: "timeouts:1" } }, leased, { ...completed, cost }, ended]);

function findings({ runs = [good], client = {}, workers = {} }) {
  const found = check(runs, [{ ...told, ...client }], {
    handed: [handed],
    accepted: [STAMP],
    deeds: [],
    ...workers,
  });
  return found.map(({ kind, what }) => `${kind}: ${what}`).join("\n");
}

test("a sound record passes", () => {
  expect(findings({})).toBe("");
});

test.each([
  ["lost: k was acknowledged", { runs: [] }],
  ["lost: commit 3 is missing", { runs: [{ ...good, commits: good.commits.toSpliced(3, 1) }] }],
  ["lost: signal s", { runs: [runOf([dispatched, leased, completed, ended])] }],
  ["lost: accepted, and not stored", { workers: { accepted: ["stamp/w/1"] } }],
  ["lost: its client saw the output", { client: { stateJson: '"stamp/w/1"' } }],
  ["lost: its client saw runFailed", { client: { end: "runFailed" } }],
  ["lost: stamp/w/1 ran without", { workers: { handed: [handed, { ...handed, stamp: "stamp/w/1" }] } }],
  ["lost: child c", { runs: [runOf([dispatched, { type: "workflowsStarted", ids: ["c"] }])] }],
  ["doubled: nobody asked", { runs: [good, { ...good, id: "twin" }] }],
  ["doubled: k was created twice", { client: { dispatches: [...told.dispatches, ...told.dispatches] } }],
  ["doubled: signal s", { runs: [runOf([dispatched, signalled, signalled])] }],
  ["doubled: event 4 ends a lease", { runs: [runOf([dispatched, leased, completed, completed])] }],
  ["doubled: event 3 leases", { runs: [runOf([dispatched, leased, leased])] }],
  ["doubled: runCompleted follows", { runs: [runOf([dispatched, ended, ended])] }],
  ["stuck: it stopped at event 2", { runs: [runOf([dispatched, leased])] }],
  ["stuck: k: its client", { client: { end: undefined } }],
  ["overspent: maxCostUnits reached 2", { runs: [runOf([dispatched, leased, { ...leased, item: 1 }])] }],
  [
    "lost: its handlers spent 10, and it shows 0",
    { runs: [spender(0)], workers: { deeds: [deed("spent")] } },
  ],
  ["doubled: its handlers spent 0", { runs: [spender(10)] }],
  [
    "overspent: its handlers spent 20",
    { runs: [spender(20)], workers: { deeds: [deed("spent"), deed("spent")] } },
  ],
  [
    "lost: the charge t was never refunded",
    {
      runs: [runOf([dispatched, { type: "runCancelled" }])],
      workers: { deeds: [deed("refunded", 1), deed("charged", 2)] },
    },
  ],
  ["wrong: a watch", { client: { watched: [1, 2, 2, 4, 5] } }],
  ["wrong: lists", { runs: [{ ...good, listedStatus: RunStatus.RUNNING }] }],
  ["wrong: no worker made", { workers: { handed: [] } }],
])("it finds %s", (finding, planted) => {
  expect(findings(planted)).toContain(finding);
});

test("recovery is timed from the death, but not while a task is leased or a client is awaited", () => {
  expect(recoveries(new Map([["r", good]]), [300, 1300, 2300])).toEqual([{ runId: "r", tookMs: 700 }]);
});
