import { LRUCache } from "lru-cache";
import { entityOf, type StoredEvent } from "../../engine/entity.js";
import { isFinal, type Run } from "../../engine/model/run.js";
import { addressOf } from "../../engine/support/ids.js";
import type { CommitKey, CommitRecord } from "../../store/store.js";
import { takeBounded } from "../support/batcher.js";
import type { Cache } from "../support/cache.js";
import { type Context, postNotice } from "../support/context.js";
import { sleep } from "../support/host.js";
import { TIMING } from "../support/timing.js";
import { Appender, Proposal, Terms } from "./appender.js";
import type { Job } from "./jobs.js";
import type { Journal } from "./journal.js";
import { Pacer } from "./pacer.js";
import { refOf, unknownRun } from "./refs.js";
import type { AnyRevision, Revision } from "./revision.js";

const JOBS_PER_TURN = 1000;
const BYTES_PER_TURN = 1024 * 1024;
const LOSSES_BEFORE_COMPLAINING = 2;

/** How the rest of the runtime takes part in a turn. */
export interface TurnHooks {
  /** Jobs that lease what the turn has made ready, in the same commit. */
  leases(run: Run, nowMs: number, jobs: readonly Job[]): Job[];
  terms(run: Run, before: Revision | undefined, nowMs: number): Terms;
  committed(revision: AnyRevision, proposal: Proposal, before: AnyRevision | undefined): void;
  /** Commits have been read. With `loaded`, the run was not in the cache. */
  caughtUp(revision: AnyRevision, loaded: boolean): void;
}

type Verdict = { readonly answer: unknown } | { readonly error: unknown };

interface Outcome {
  readonly verdicts: Verdict[];
  readonly proposal?: Proposal | undefined;
}

/** A deletion has a turn to itself, as no other job could be answered from what it leaves. */
function weightOf({ commit, bytes = 0 }: Job): number {
  return commit?.kind === "deletion" ? Infinity : bytes;
}

/**
 * The jobs for one run take turns. A turn decides all that are waiting, on the cached run, and commits once. Only then, or
 * once the cache is proven current, does any of them get its answer.
 */
export class Turns {
  private readonly waiting = new Map<string, Job[]>();
  /** Cached revisions that another replica is known to have built on. */
  private readonly outdated = new WeakSet<AnyRevision>();
  private readonly yieldUntilMs = new LRUCache<string, number>({ max: 1000 });
  private readonly pacer: Pacer;

  constructor(
    private readonly context: Context,
    private readonly cache: Cache<AnyRevision>,
    private readonly journal: Journal,
    private readonly appender: Appender,
    private readonly hooks: TurnHooks,
  ) {
    this.pacer = new Pacer(context.host);
  }

  get idle(): boolean {
    return this.waiting.size === 0;
  }

  enqueue(address: string, job: Job): void {
    const jobs = this.waiting.get(address);
    if (jobs) jobs.push(job);
    else void this.takeTurns(address, [job]);
  }

  /**
   * Takes a run to be as it was dispatched, unless this replica knows better. If it has moved on, the next commit loses
   * and the run is read then.
   */
  async assume(first: CommitRecord): Promise<AnyRevision | undefined> {
    const address = addressOf(first.runId);
    const fresh = this.cache.peek(address) ? undefined : await this.journal.asDispatched(first);
    if (this.waiting.has(address)) return undefined;
    const cached = this.cache.get(address);
    if (!cached) return fresh && this.accept(address, fresh);
    return cached.position === 0 && cached.run?.id === first.runId ? cached : undefined;
  }

  /** Another replica made this commit. Knowing so spares a commit that is bound to lose. */
  sawCommit({ runId, position }: CommitKey): void {
    const revision = this.cache.peek(addressOf(runId));
    if (revision && revision.position < position) this.outdated.add(revision);
  }

  /** Another replica keeps losing to this run's commits. */
  giveWay(runId: string): void {
    this.yieldUntilMs.set(addressOf(runId), this.context.host.monotonicMs() + TIMING.yieldMs);
  }

  private async takeTurns(address: string, waiting: Job[]): Promise<void> {
    this.waiting.set(address, waiting);
    // The rest of the request may have more jobs for this run.
    await Promise.resolve();
    while (waiting.length > 0) {
      const untilMs = this.yieldUntilMs.peek(address);
      const pauseMs = untilMs ? untilMs - this.context.host.monotonicMs() : 0;
      if (pauseMs > 0) await sleep(this.context.host, pauseMs);
      const jobs = takeBounded(waiting, JOBS_PER_TURN, BYTES_PER_TURN, weightOf);
      try {
        await this.turn(address, jobs);
      } catch (error) {
        for (const job of jobs) job.fail(error);
      }
    }
    this.waiting.delete(address);
  }

  private async turn(address: string, jobs: Job[]): Promise<void> {
    let revision = this.cache.get(address);
    let current = false;
    let refresh = revision ? this.outdated.has(revision) : !jobs.some((job) => job.creates);
    for (let losses = 0; ; refresh = true) {
      if (refresh) {
        revision = await this.refresh(address, revision);
        current = true;
      }
      const decided = this.decide(revision, jobs, losses > 0);
      const { verdicts, proposal } = decided instanceof Promise ? await decided : decided;
      if (proposal) {
        const { entity } = proposal;
        const committed = await this.appender.append(revision, proposal);
        if (!committed) {
          // Its address is taken, and yet there is no run: it was created before, and has been deleted since.
          if (!revision && current && losses > 0 && entity.origin.key === undefined)
            throw unknownRun(refOf(entity));
          if (++losses >= LOSSES_BEFORE_COMPLAINING)
            postNotice(this.context, { kind: "contended", runId: entity.id });
          continue;
        }
        if (committed.deleted) return jobs[0]?.done(await this.accept(address, committed), undefined);
        this.cache.set(address, committed);
        this.hooks.committed(committed, proposal, revision);
        revision = committed;
      } else if (!current) {
        continue;
      }
      for (const [index, verdict] of verdicts.entries()) {
        if ("error" in verdict) jobs[index]?.fail(verdict.error);
        else jobs[index]?.done(revision, verdict.answer);
      }
      return;
    }
  }

  private async refresh(address: string, known: AnyRevision | undefined): Promise<AnyRevision | undefined> {
    const revision = await (known ? this.journal.catchUp(known) : this.journal.load(address));
    return revision && revision !== known ? this.accept(address, revision) : revision;
  }

  /**
   * Takes in a revision that was read. Whoever meets a tombstone frees the run's key, and looks for a successor. A run
   * without a key keeps its address until its journal goes, so that a slow replica cannot create it again.
   */
  private async accept(address: string, revision: AnyRevision): Promise<AnyRevision | undefined> {
    const { id, origin } = entityOf(revision);
    const loaded = !this.cache.peek(address);
    if (revision.deleted) this.cache.delete(address);
    else this.cache.set(address, revision);
    this.hooks.caughtUp(revision, loaded);
    if (!revision.deleted) return revision;
    if (origin.key === undefined) return undefined;
    await this.context.io.eraseRun.add(id);
    return this.refresh(address, undefined);
  }

  /** Only conditions let a run use the processor for long, with no worker to wait for. */
  private decide(
    revision: AnyRevision | undefined,
    jobs: Job[],
    hasLost: boolean,
  ): Outcome | Promise<Outcome> {
    const run = revision?.run ?? jobs.find(({ creates }) => creates)?.creates;
    if (!run || run === true || !run.plan.hasConditions || !jobs.some(({ act }) => act))
      return this.propose(revision, jobs);
    // A turn that waited again after reading another replica's commit would be outdated again, and never win.
    return this.pacer[hasLost ? "timed" : "run"](run.origin.namespace, () => this.propose(revision, jobs));
  }

  /** Decides every job in order. It adds the jobs of any leases to `jobs`. */
  private propose(revision: AnyRevision | undefined, jobs: Job[]): Outcome {
    const timeMs = Math.max(this.context.clock.nowMs(), revision?.timeMs ?? 0);
    const events: StoredEvent[] = [];
    let entity = revision && entityOf(revision);
    const act = (job: Job): Verdict => {
      try {
        const change = job.act?.(entity, timeMs);
        if (!change) return { answer: undefined };
        entity = entityOf(change);
        for (const event of change.events) events.push(event);
        return { answer: change.answer };
      } catch (error) {
        return { error };
      }
    };
    const verdicts = jobs.map(act);
    if (!entity) return { verdicts };
    if (events.length === 0) return { verdicts, proposal: revision && emptyProposal(revision, jobs, timeMs) };

    for (const job of entity.kind === "run" ? this.hooks.leases(entity, timeMs, jobs) : []) {
      jobs.push(job);
      verdicts.push(act(job));
    }
    const { rests, reminds } =
      entity.kind === "run" && !revision?.ledger
        ? this.hooks.terms(entity, revision, timeMs)
        : { rests: false, reminds: revision?.rests === true };
    return { verdicts, proposal: { entity, events, timeMs, rests, reminds } };
  }
}

/** The commit without events that one of the jobs asks for, if any does. */
function emptyProposal(revision: AnyRevision, jobs: readonly Job[], timeMs: number): Proposal | undefined {
  const entity = entityOf(revision);
  const reminds = revision.rests;
  let proves = false;
  for (const { commit } of jobs) {
    if (commit?.kind === "proof") proves = !(revision.run && isFinal(revision.run));
    else if (commit?.after.position === revision.position && entityOf(commit.after).id === entity.id)
      return { entity, events: [], timeMs, rests: commit.kind === "rest" || "deleted", reminds };
  }
  return proves ? { entity, events: [], timeMs, rests: false, reminds } : undefined;
}
