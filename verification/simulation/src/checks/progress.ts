import { RunStatus } from "@weir/sdk/proto";
import { type Entity, owedBy } from "@weir/service/dist/engine/entity.js";
import { verdictOf } from "@weir/service/dist/engine/model/quorum.js";
import { TIMING } from "@weir/service/dist/runtime/support/timing.js";
import assert from "node:assert/strict";
import {
  type DependencyWait,
  planOfWait,
  waitsOf,
} from "../../../../service/dist/engine/model/progress/dependencies.js";
import { ALL } from "../../../../service/dist/engine/model/quorum.js";
import type { Watcher } from "../actors/clients.js";
import type { Worker } from "../actors/worker.js";
import type { World } from "../world/world.js";
import type { Truth } from "./truth.js";

/** Without faults, everything is acted on within this time, which is too short for a sweep or a recheck to help. */
export const PROMPT_MS = 500;
/** Except that a replica may keep a task for a while for its own workers. */
const PROMPT_TASK_MS = TIMING.lingerMs + PROMPT_MS;
/** After the last fault. */
const RECOVERY_MS = 10_000;

/** What the run could do now, were the service to act, other than hand out a task. */
export function overdue(run: Entity, truth: Truth, nowMs: number): string | undefined {
  const { effects, wakeAtMs = Infinity } = owedBy(run, nowMs);
  const effect = effects.find((each) => each !== "look");
  if (effect) return `deal with its ${effect}`;
  if (wakeAtMs <= nowMs) return "act on its timer";
  if (run.kind === "ledger") return undefined;
  const isDecided = (wait: DependencyWait): boolean => {
    const ends = wait.ids.map((id) => truth.memberOf(run, wait, id)?.end);
    const completed = ends.filter((end) => end?.status === RunStatus.COMPLETED).length;
    const failed = ends.filter(Boolean).length - completed;
    return verdictOf(planOfWait(run, wait)?.quorum ?? ALL, ends.length, completed, failed) !== "open";
  };
  return !run.paused && (effects.includes("look") || waitsOf(run).some(isDecided))
    ? "look at its dependencies"
    : undefined;
}

interface Stall {
  readonly what: string;
  readonly sinceMs: number;
}

/** Notices a run or a watcher that could move and does not. */
export class Progress {
  private stalled = new Map<unknown, Stall>();

  constructor(
    private readonly world: World,
    private readonly truth: Truth,
    private readonly workers: readonly Worker[],
    private readonly watchers: () => Watcher[],
  ) {}

  check(): void {
    const { world, truth } = this;
    const { nowMs, databaseMs } = world;
    const stalled = new Map<unknown, Stall>();
    const stall = (key: unknown, what: string, promptMs: number, notBeforeMs = 0): void => {
      const known = this.stalled.get(key);
      // A timer that has only just fallen due is not late by the time that the run's task has waited for a worker.
      const sinceMs = known?.what === what ? known.sinceMs : nowMs;
      stalled.set(key, { what, sinceMs });
      const forMs = nowMs - Math.max(sinceMs, notBeforeMs, world.troubledUntilMs);
      if (forMs > (world.calm ? promptMs : RECOVERY_MS)) assert.fail(`${what} for ${forMs.toFixed()} ms`);
    };
    // A run is a new object after every event, so one that is seen again has not moved.
    for (const { entity: run } of truth.entities()) {
      const what = overdue(run, truth, databaseMs);
      const { offers, wakeAtMs } = owedBy(run, databaseMs);
      if (world.calm && wakeAtMs !== undefined)
        checkFindable(truth, run.id, Math.max(wakeAtMs, databaseMs + RECOVERY_MS));
      if (what) stall(run, `run ${run.id} has failed to ${what}`, PROMPT_MS);
      else if (offers.length > 0) {
        const idle = this.workers
          .filter(({ gateway }) => gateway.namespace === run.origin.namespace)
          .filter(({ handlers }) => offers.some(({ handler }) => handlers.includes(handler)))
          .map((worker) => worker.link.idleSinceMs ?? nowMs);
        stall(
          run,
          `run ${run.id} has kept a task of ${offers.map(({ handler }) => handler).join()} from an idle worker`,
          PROMPT_TASK_MS,
          Math.min(nowMs, ...idle),
        );
      }
    }
    for (const { runId, sequence } of this.watchers()) {
      const unseen = truth.account(runId).entries[sequence];
      if (unseen)
        stall(unseen, `a watcher of ${runId} has not seen event ${String(unseen.sequence)}`, PROMPT_MS);
    }
    this.stalled = stalled;
  }
}

/** Few seeds crash a replica at just the wrong moment, so this asks at every moment whether the sweep would find the run. */
function checkFindable({ tables }: Truth, runId: string, byMs: number): void {
  const reminders = [...tables.reminders.values()].filter((reminder) => reminder.runId === runId);
  assert(
    [tables.rowOf(runId), ...reminders].some((row) => (row?.dueMs ?? Infinity) <= byMs),
    `run ${runId} would not be found in time after a crash`,
  );
}
