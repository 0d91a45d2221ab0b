import type { LeasedTask } from "../engine/commands/lease.js";
import type { Receipt, Report, Result } from "../engine/commands/report.js";
import { type CheckedLease, expiredLeases, leaseMsOf } from "../engine/commands/tick.js";
import type { Run } from "../engine/run.js";
import { liveLease } from "../engine/work.js";
import type { Cancellation } from "./cancellation.js";
import { type Context, logFailure } from "./context.js";
import type { Head } from "./head.js";
import type { History } from "./history.js";
import { byId, isNotFound, refOf } from "./jobs.js";
import { UnreadableRun } from "./journal.js";
import type { Matcher } from "./matcher.js";
import type { Poll, PollRequest } from "./poll.js";
import type { Presence } from "./presence.js";
import type { Runs } from "./runs.js";
import { formatToken, type Token } from "./tokens.js";

const EXPIRIES_PER_TICK = 1000;

export interface TaskReport {
  readonly token: Token;
  readonly result: Result;
  readonly costUnits?: number;
  readonly interrupted?: boolean;
  readonly stillRunning?: boolean;
}

/** What workers ask of the runtime, and the end of the leases that they let lapse. */
export class Workers {
  constructor(
    private readonly context: Context,
    private readonly runs: Runs,
    private readonly matcher: Matcher,
    private readonly presence: Presence,
    private readonly history: History,
  ) {}

  async poll(request: PollRequest, waitMs: number, cancellation: Cancellation): Promise<LeasedTask[]> {
    const poll = this.matcher.open(request, waitMs > 0);
    const close = poll.close.bind(poll);
    const cleanUps =
      waitMs > 0 ? [this.context.host.setTimer(waitMs, close), cancellation.onCancel(close)] : [];
    const tasks = await this.collect(poll, cancellation);
    for (const cleanUp of cleanUps) cleanUp();
    return tasks;
  }

  /** Says which of the reports were stale, and leases what `next` asks for. */
  async report(
    namespace: string,
    reports: readonly TaskReport[],
    next: PollRequest | undefined,
    cancellation: Cancellation,
  ): Promise<{ stale: boolean[]; tasks: LeasedTask[] }> {
    const poll = next && this.matcher.open(next, false);
    poll?.hold();
    const outcomes = await Promise.allSettled(
      reports.map((report) => this.reportOne(namespace, report, poll)),
    );
    // Its first look may have ended before these commits made anything ready.
    if (poll?.tasks.length === 0) this.matcher.fill(poll);
    poll?.letGo();
    const tasks = poll ? await this.collect(poll, cancellation) : [];
    const stale = outcomes.map((outcome) => {
      if (outcome.status === "fulfilled") return outcome.value === "stale" || outcome.value === "unknown";
      if (this.isGone(outcome.reason)) return true;
      this.release(tasks);
      throw outcome.reason;
    });
    return { stale, tasks };
  }

  /** Says whether the lease is lost or revoked. A heartbeat commits nothing: expiry reads it. */
  async heartbeat(namespace: string, token: Token): Promise<boolean> {
    try {
      const run = (await this.headFor(namespace, token))?.run;
      const leaseMs = run && leaseMsOf(run, token);
      if (!leaseMs) return true;
      const untilMs = this.context.clock.nowMs() + leaseMs;
      await this.context.io.writeHeartbeat.add({ namespace, token: formatToken(token), untilMs });
      return !liveLease(run.work, token.item, token.sequence);
    } catch (error) {
      if (this.isGone(error)) return true;
      throw error;
    }
  }

  /** Records what an attempt has cost in all, whatever has become of it. */
  async reportCost(namespace: string, token: Token, costUnits: number): Promise<void> {
    const ref = byId(namespace, token.runId);
    const command = { kind: "reportCost", item: token.item, sequence: token.sequence, costUnits } as const;
    try {
      if ((await this.runs.submit(ref, command)).answer === "recorded") return;
      const head = await this.headFor(namespace, token);
      const applied = head && (await this.history.appliedAttempt(head, token));
      await this.runs.submit(ref, { ...command, applied });
    } catch (error) {
      if (!this.isGone(error)) throw error;
    }
  }

  /** Lets time pass for a run, after seeing which of its expired leases have had a heartbeat. */
  async tick(run: Run): Promise<void> {
    const { clock, io } = this.context;
    const readAtMs = clock.nowMs();
    const checks = expiredLeases(run, readAtMs, EXPIRIES_PER_TICK).map(
      async ({ item, sequence }): Promise<CheckedLease> => {
        const beatMs = await io.readHeartbeat.add(formatToken({ runId: run.id, item, sequence }));
        // A worker cannot be blamed for heartbeats that nobody could record.
        const untilMs = Math.max(
          beatMs ?? 0,
          clock.healthySinceMs() + (leaseMsOf(run, { item, sequence }) ?? 0),
        );
        return { item, sequence, aliveUntilMs: untilMs > readAtMs ? untilMs : undefined };
      },
    );
    await this.runs.submit(refOf(run), { kind: "tick", leases: await Promise.all(checks) });
  }

  /** A deposed primary may show a journal that ends before the lease. Only a write can tell. */
  private async headFor(namespace: string, token: Token): Promise<Head | undefined> {
    const ref = byId(namespace, token.runId);
    const head = await this.runs.read(ref);
    return head && head.run.sequence < token.sequence ? this.runs.read(ref, "proof") : head;
  }

  /** One run that is missing or damaged must not hold up the rest of a worker's batch. */
  private isGone(error: unknown): boolean {
    if (error instanceof UnreadableRun) logFailure(this.context, "a worker's run cannot be read")(error);
    return error instanceof UnreadableRun || isNotFound(error);
  }

  private async reportOne(
    namespace: string | undefined,
    { token, result, ...how }: TaskReport,
    poll?: Poll,
  ): Promise<Receipt> {
    const ref = byId(namespace, token.runId);
    const { item, sequence } = token;
    const command: Report = { kind: "report", item, sequence, result, ...how };
    const bytes = result.kind === "output" ? result.json.length : result.kind === "error" ? 10_000 : 0;
    const { answer } = await this.runs.submit(ref, command, { bytes, poll });
    if (answer !== "unknown") return answer;
    // A deposed primary may have shown a shorter journal than the real one. Only a write can tell.
    await this.runs.read(ref, "proof");
    return (await this.runs.submit(ref, command, { bytes })).answer;
  }

  private async collect(poll: Poll, cancellation: Cancellation): Promise<LeasedTask[]> {
    const tasks = await poll.answer.finally(this.presence.polls(poll.request));
    if (!cancellation.cancelled) return tasks;
    this.release(tasks);
    return [];
  }

  /** Hands back tasks that no worker will see, so that they neither wait out a lease nor lose an attempt. */
  private release(tasks: readonly LeasedTask[]): void {
    for (const token of tasks) {
      const released = this.reportOne(undefined, { token, result: { kind: "release", afterMs: 0 } });
      released.catch(logFailure(this.context, "a task could not be handed back", token.runId));
    }
  }
}
