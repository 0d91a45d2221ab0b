import { CallStep } from "../../engine/commands/call-step.js";
import type { LeasedTask } from "../../engine/commands/lease.js";
import type { AppliedAttempt } from "../../engine/commands/report-cost.js";
import type { Report } from "../../engine/commands/report.js";
import { type CheckedLease, expiredLeases, leaseMsOf } from "../../engine/commands/tick.js";
import type { LeaseRef, Result } from "../../engine/model/attempts.js";
import { entriesUnder, handlersOf, stepId, type StoredStep } from "../../engine/model/progress/handlers.js";
import { liveLease } from "../../engine/model/progress/work.js";
import type { Run } from "../../engine/model/run.js";
import { UnreadableRun } from "../commit/journal.js";
import { byId, ignoreNotFound, isNotFound, refOf } from "../commit/refs.js";
import type { Revision } from "../commit/revision.js";
import type { Runs } from "../commit/runs.js";
import type { Cancellation } from "../support/cancellation.js";
import { type Context, logFailure } from "../support/context.js";
import type { Matcher } from "./matcher.js";
import { Poll, type PollRequest } from "./poll.js";
import type { Presence } from "./presence.js";
import type { Taker } from "./taker.js";
import { formatToken, type Token } from "./tokens.js";

const EXPIRIES_PER_TICK = 1000;

export interface TaskReport {
  readonly token: Token;
  readonly result: Result;
  readonly costUnits?: number;
  readonly interrupted?: boolean;
  readonly stillRunning?: boolean;
  readonly stepKeys?: readonly string[] | undefined;
}

/** All that an attempt has cost so far. */
export interface CostReport {
  readonly token: Token;
  readonly costUnits: number;
}

interface AttemptHistory {
  /** What an attempt was charged with its result. Undefined if this is no lease of the run's, or has had none. */
  appliedAttempt(revision: Revision, lease: LeaseRef): Promise<AppliedAttempt | undefined>;
}

/** What workers ask of the runtime, and the end of the leases that they let lapse. */
export class Workers {
  constructor(
    private readonly context: Context,
    private readonly runs: Runs,
    private readonly matcher: Matcher,
    private readonly presence: Presence,
    private readonly history: AttemptHistory,
  ) {}

  async poll(request: PollRequest, waitMs: number, cancellation: Cancellation): Promise<LeasedTask[]> {
    const poll = new Poll(this.matcher, request);
    if (waitMs === 0) poll.stopWaiting();
    const cancelTimer = waitMs > 0 ? this.context.host.setTimer(waitMs, () => poll.stopWaiting()) : undefined;
    const stopListening = cancellation.onCancel(() => poll.close());
    const tasks = await this.collect(poll, cancellation);
    cancelTimer?.();
    stopListening();
    return tasks;
  }

  /** Says which of the reports were stale, and leases what `next` asks for. */
  async report(
    namespace: string,
    reports: readonly TaskReport[],
    next: PollRequest | undefined,
    cancellation: Cancellation,
  ): Promise<{ stale: boolean[]; tasks: LeasedTask[] }> {
    const poll = next && new Poll(this.matcher, next);
    poll?.hold();
    poll?.stopWaiting();
    const outcomes = await Promise.allSettled(reports.map((report) => this.record(namespace, report, poll)));
    poll?.letGo();
    const tasks = poll ? await this.collect(poll, cancellation) : [];
    const stale = outcomes.map((outcome) => {
      if (outcome.status === "fulfilled") return outcome.value.stale;
      this.release(tasks);
      throw outcome.reason;
    });
    return { stale, tasks };
  }

  /** Records one result. Says whether it came too late, and whether its run has ended. */
  async record(
    namespace: string | undefined,
    { token, result, costUnits, interrupted, stillRunning, stepKeys }: TaskReport,
    taker?: Taker,
  ): Promise<{ stale: boolean; ended: boolean }> {
    const ref = byId(namespace, token.runId);
    const { item, sequence } = token;
    const command: Report = {
      kind: "report",
      item,
      sequence,
      result,
      costUnits,
      interrupted,
      stillRunning,
      stepKeys,
    };
    const bytes = result.kind === "output" ? result.json.length : result.kind === "error" ? 10_000 : 0;
    try {
      let done = await this.runs.submit(ref, command, { bytes, taker });
      if (done.answer === "unknown") {
        // A deposed primary may have shown a shorter journal than the real one. Only a write can tell.
        await this.runs.prove(ref);
        done = await this.runs.submit(ref, command, { bytes });
      }
      return { stale: done.answer === "stale" || done.answer === "unknown", ended: !!done.revision.run.end };
    } catch (error) {
      if (this.isGone(error)) return { stale: true, ended: true };
      throw error;
    }
  }

  /** Says whether the lease is lost or revoked. A heartbeat commits nothing: expiry reads it. */
  async heartbeat(namespace: string, token: Token, peers?: number): Promise<boolean> {
    try {
      const run = (await this.revisionFor(namespace, token))?.run;
      const leaseMs = run && leaseMsOf(run, token);
      if (!leaseMs) return true;
      const untilMs = this.context.clock.nowMs() + leaseMs;
      await this.context.io.writeHeartbeat.add({ namespace, token: formatToken(token), untilMs, peers });
      return !liveLease(run.progress.work, token.item, token.sequence);
    } catch (error) {
      if (this.isGone(error)) return true;
      throw error;
    }
  }

  /** Says whether the task may begin. */
  async confirmStart(namespace: string, { runId, item, sequence }: Token): Promise<boolean> {
    try {
      return (await this.runs.submit(byId(namespace, runId), { kind: "confirmStart", item, sequence }))
        .answer;
    } catch (error) {
      if (this.isGone(error)) return false;
      throw error;
    }
  }

  /** Records what an attempt has cost in all, whatever has become of it. */
  async reportCost(namespace: string, { token, costUnits }: CostReport): Promise<void> {
    const ref = byId(namespace, token.runId);
    const command = { kind: "reportCost", item: token.item, sequence: token.sequence, costUnits } as const;
    try {
      if ((await this.runs.submit(ref, command)).answer === "recorded") return;
      const revision = await this.revisionFor(namespace, token);
      const applied = revision && (await this.history.appliedAttempt(revision, token));
      await this.runs.submit(ref, { ...command, applied });
    } catch (error) {
      if (!this.isGone(error)) throw error;
    }
  }

  /** The run once the call is durable, unless it is gone. */
  async callStep(
    namespace: string,
    runId: string,
    command: CallStep,
    bytes: number,
  ): Promise<Revision | undefined> {
    const ref = byId(namespace, runId);
    try {
      const { revision } = await this.runs.submit(ref, command, { bytes });
      if (revision.run.sequence >= command.sequence) return revision;
      await this.runs.prove(ref);
      return (await this.runs.submit(ref, command, { bytes })).revision;
    } catch (error) {
      if (this.isGone(error)) return undefined;
      throw error;
    }
  }

  /** The stored steps of the lease's task, in the order of their keys and from a key on. Undefined if the lease is not live. */
  async storedSteps(
    namespace: string,
    token: Token,
    fromKey: string,
  ): Promise<Iterable<[id: string, StoredStep]> | undefined> {
    const { item, sequence } = token;
    const run = (await this.revisionFor(namespace, token).catch(ignoreNotFound))?.run;
    if (!run || !liveLease(run.progress.work, item, sequence)) return undefined;
    return entriesUnder(handlersOf(run).stored, stepId(item, ""), stepId(item, fromKey));
  }

  /** Hands back tasks that no worker will see, so that they neither wait out a lease nor lose an attempt. */
  release(tasks: readonly Token[]): void {
    for (const token of tasks) {
      const released = this.record(undefined, { token, result: { kind: "release", afterMs: 0 } });
      released.catch(logFailure(this.context, "a task could not be handed back", token.runId));
    }
  }

  /** Lets time pass for a run, after seeing which of its expired leases have had a heartbeat. */
  async tick(run: Run): Promise<void> {
    const { clock, io } = this.context;
    const readAtMs = clock.nowMs();
    const checks = expiredLeases(run, readAtMs, EXPIRIES_PER_TICK).map(
      async ({ item, sequence }): Promise<CheckedLease> => {
        const beat = await io.readHeartbeat.add(formatToken({ runId: run.id, item, sequence }));
        // A worker cannot be blamed for heartbeats that nobody could record.
        const untilMs = Math.max(
          beat?.untilMs ?? 0,
          clock.healthySinceMs() + (leaseMsOf(run, { item, sequence }) ?? 0),
        );
        const aliveUntilMs = untilMs > readAtMs ? untilMs : undefined;
        return { item, sequence, aliveUntilMs, peers: beat?.peers, broken: beat?.broken };
      },
    );
    await this.runs.submit(refOf(run), { kind: "tick", leases: await Promise.all(checks) });
  }

  private revisionFor(namespace: string, { runId, sequence }: Token): Promise<Revision | undefined> {
    return this.runs.readAsOf(byId(namespace, runId), sequence);
  }

  /** One run that is missing or damaged must not hold up the rest of a worker's batch. */
  private isGone(error: unknown): boolean {
    if (error instanceof UnreadableRun) logFailure(this.context, "a worker's run cannot be read")(error);
    return error instanceof UnreadableRun || isNotFound(error);
  }

  private async collect(poll: Poll, cancellation: Cancellation): Promise<LeasedTask[]> {
    const sighting = this.presence.see(poll.worker);
    const tasks = await poll.answer;
    sighting.openCalls--;
    if (!cancellation.cancelled) return tasks;
    this.release(tasks);
    return [];
  }
}
