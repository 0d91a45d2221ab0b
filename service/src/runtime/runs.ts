import { LRUCache } from "lru-cache";
import { type Answer, type Command, decide, type Decided, dispatch, type NewRun } from "../engine/decide.js";
import type { Event } from "../engine/events.js";
import { addressOf } from "../engine/ids.js";
import { isFinal, type Run } from "../engine/run.js";
import type { CommitKey } from "../store/store.js";
import { takeBounded } from "./batcher.js";
import type { Cache } from "./cache.js";
import { type Context, logFailure } from "./context.js";
import type { Head } from "./head.js";
import { sleep } from "./host.js";
import { actOn, byId, isNamedBy, type Job, refOf, type RunRef, unknownRun } from "./jobs.js";
import type { Journal, Proposal } from "./journal.js";
import { TIMING } from "./timing.js";

const JOBS_PER_TURN = 1000;
const BYTES_PER_TURN = 1024 * 1024;
const LOSSES_BEFORE_COMPLAINING = 2;

/** How the rest of the runtime takes part in a turn. */
export interface TurnHooks {
  /** Jobs that lease what the turn has made ready, in the same commit. */
  leases(run: Run, nowMs: number, jobs: readonly Job[]): Job[];
  /** Whether the run has nothing but tasks that no worker here is about to take. */
  queues(run: Run, nowMs: number): boolean;
  committed(head: Head, before: Head | undefined, events: readonly Event[]): void;
  caughtUp(head: Head): void;
}

export interface Done<A> {
  readonly head: Head;
  readonly answer: A;
}

type Verdict = { readonly answer: unknown } | { readonly error: unknown };

/**
 * The one way to read or change a run. Jobs for a run take turns: a turn decides all that are waiting, on the
 * cached run, and commits once. Only then, or once the cache is proven current, does any of them get its answer.
 */
export class Runs {
  private readonly waiting = new Map<string, Job[]>();
  /** Cached heads that another replica is known to have built on. */
  private readonly outdated = new WeakSet<Head>();
  private readonly yieldUntilMs = new LRUCache<string, number>({ max: 1000 });

  constructor(
    private readonly context: Context,
    private readonly cache: Cache,
    private readonly journal: Journal,
    private readonly hooks: TurnHooks,
  ) {}

  get idle(): boolean {
    return this.waiting.size === 0;
  }

  /** The run as it is now. */
  read(ref: RunRef, empty?: Job["empty"]): Promise<Head | undefined> {
    const named = (head: Head | undefined): Head | undefined =>
      isNamedBy(head?.run, ref) ? head : undefined;
    return new Promise((resolve, fail) => {
      const done = (head: Head | undefined): void => {
        resolve(named(head));
      };
      this.enqueue(ref.address, { done, fail, empty });
    });
  }

  /** For a caller that has let go of a run: the run at this position or a later one, which may not be the last. */
  async recall(ref: RunRef, position: number): Promise<Head> {
    const cached = this.cache.get(ref.address);
    const known = cached && isNamedBy(cached.run, ref) && cached.position >= position;
    const head = known ? cached : await this.read(ref);
    if (!head) throw unknownRun(ref);
    return head;
  }

  /** The run as it is now, unless it is still at this position. A run is not loaded only to find that out. */
  async readIfPast(ref: RunRef & { id: string }, position: number): Promise<Head | undefined> {
    if (!this.cache.peek(ref.address) && (await this.journal.read(ref.id, position + 1, 1)).length === 0)
      return undefined;
    return this.recall(ref, Infinity);
  }

  submit<C extends Command>(
    ref: RunRef,
    command: C,
    extras?: Pick<Job, "bytes" | "taker">,
  ): Promise<Done<Answer<C>>> {
    return this.promise(ref.address, actOn(ref, command), extras?.bytes, extras?.taker);
  }

  /**
   * Creates the run unless another has its address. In the same commit, it gives whichever run is there the
   * command that `then` returns, if any.
   */
  create<C extends Command>(
    fresh: NewRun,
    then?: (run: Run, created: boolean) => C | undefined,
    bytes = 0,
  ): Promise<Done<{ created: boolean; answer?: Answer<C> }>> {
    const act = (
      existing: Run | undefined,
      nowMs: number,
    ): Decided<{ created: boolean; answer?: Answer<C> }> => {
      const created = !existing;
      if (created && this.journal.wasDeleted(fresh.id)) throw unknownRun(byId(undefined, fresh.id));
      const { run, events } = existing ? { run: existing, events: [] } : dispatch(fresh, nowMs);
      const command = then?.(run, created);
      if (!command) return { run, events, answer: { created } };
      const decided = decide(run, command, nowMs);
      return {
        run: decided.run,
        events: [...events, ...decided.events],
        answer: { created, answer: decided.answer },
      };
    };
    return this.promise(addressOf(fresh.id), act, bytes, undefined, true);
  }

  /** Commits that the run rests, unless it has moved on. */
  rest(head: Head): Promise<unknown> {
    return this.read(refOf(head.run), { after: head, rests: true });
  }

  /** Deletes the run unless it has moved on, and says whether it is gone. */
  async delete(head: Head): Promise<boolean> {
    // So many bytes get it a turn of its own.
    const job = { empty: { after: head, rests: "deleted" }, bytes: Infinity } as const;
    const left = await new Promise<Head | undefined>((done, fail) => {
      this.enqueue(addressOf(head.run.id), { ...job, done, fail });
    });
    return left?.run.id !== head.run.id;
  }

  enqueue(address: string, job: Job): void {
    const jobs = this.waiting.get(address);
    if (jobs) jobs.push(job);
    else void this.takeTurns(address, [job]);
  }

  /** Another replica made this commit. Knowing so spares a commit that is bound to lose. */
  sawCommit({ runId, position }: CommitKey): void {
    const head = this.cache.peek(addressOf(runId));
    if (head && head.position < position) this.outdated.add(head);
  }

  /** Another replica keeps losing to this run's commits. */
  giveWay(runId: string): void {
    this.yieldUntilMs.set(addressOf(runId), this.context.host.monotonicMs() + TIMING.yieldMs);
  }

  private promise<A>(
    address: string,
    act: Job<A>["act"],
    bytes?: number,
    taker?: Job["taker"],
    creates?: true,
  ): Promise<Done<A>> {
    return new Promise((resolve, fail) => {
      const done = (head: Head, answer: A): void => {
        resolve({ head, answer });
      };
      this.enqueue(address, { act, done, fail, creates, bytes, taker });
    });
  }

  private async takeTurns(address: string, waiting: Job[]): Promise<void> {
    this.waiting.set(address, waiting);
    // The rest of the request may have more jobs for this run.
    await Promise.resolve();
    while (waiting.length > 0) {
      const untilMs = this.yieldUntilMs.peek(address);
      const pauseMs = untilMs ? untilMs - this.context.host.monotonicMs() : 0;
      if (pauseMs > 0) await sleep(this.context.host, pauseMs);
      const jobs = takeBounded(waiting, JOBS_PER_TURN, BYTES_PER_TURN, (job) => job.bytes ?? 0);
      try {
        await this.turn(address, jobs);
      } catch (error) {
        for (const job of jobs) job.fail(error);
      }
    }
    this.waiting.delete(address);
  }

  private async turn(address: string, jobs: Job[]): Promise<void> {
    let head = this.cache.get(address);
    let current = false;
    let refresh = head ? this.outdated.has(head) : !jobs.some((job) => job.creates);
    for (let losses = 0; ; refresh = true) {
      if (refresh) {
        head = await this.refresh(address, head);
        current = true;
      }
      const { verdicts, proposal } = this.propose(head, jobs);
      if (proposal) {
        const committed = await this.journal.append(head, proposal);
        if (!committed) {
          // Its address is taken, and yet there is no run: it was created before, and has been deleted since.
          if (!head && current && losses > 0 && proposal.run.origin.key === undefined)
            throw unknownRun(refOf(proposal.run));
          if (++losses >= LOSSES_BEFORE_COMPLAINING) this.complain(proposal.run.id);
          continue;
        }
        if (committed.deleted) {
          jobs[0]?.done(await this.accept(address, committed), undefined);
          return;
        }
        this.cache.set(address, committed);
        this.context.observer?.committed(head?.run, proposal.run, proposal.events, proposal.timeMs);
        this.hooks.committed(committed, head, proposal.events);
        head = committed;
      } else if (!current) {
        continue;
      }
      for (const [index, verdict] of verdicts.entries()) {
        if ("error" in verdict) jobs[index]?.fail(verdict.error);
        else jobs[index]?.done(head, verdict.answer);
      }
      return;
    }
  }

  private async refresh(address: string, known: Head | undefined): Promise<Head | undefined> {
    const head = await (known ? this.journal.catchUp(known) : this.journal.load(address));
    return head && head !== known ? this.accept(address, head) : head;
  }

  /**
   * Takes in a head that was read. Whoever meets a tombstone frees the run's key, and looks for a successor. A run
   * without a key keeps its address until its journal goes, so that a slow replica cannot create it again.
   */
  private async accept(address: string, head: Head): Promise<Head | undefined> {
    if (head.deleted) this.cache.delete(address);
    else this.cache.set(address, head);
    this.hooks.caughtUp(head);
    if (!head.deleted) return head;
    if (head.run.origin.key === undefined) return undefined;
    await this.context.io.eraseRun.add(head.run.id);
    return this.refresh(address, undefined);
  }

  /** Decides every job in order. It adds the jobs of any leases to `jobs`. */
  private propose(head: Head | undefined, jobs: Job[]): { verdicts: Verdict[]; proposal?: Proposal } {
    const timeMs = Math.max(this.context.clock.nowMs(), head?.timeMs ?? 0);
    const events: Event[] = [];
    let run = head?.run;
    const act = (job: Job): Verdict => {
      try {
        const decided = job.act?.(run, timeMs);
        run = decided?.run ?? run;
        for (const event of decided?.events ?? []) events.push(event);
        return { answer: decided?.answer };
      } catch (error) {
        return { error };
      }
    };
    const verdicts = jobs.map(act);
    if (!run) return { verdicts };

    if (events.length > 0) {
      for (const job of this.hooks.leases(run, timeMs, jobs)) {
        jobs.push(job);
        verdicts.push(act(job));
      }
      const rests = run.end !== undefined || this.hooks.queues(run, timeMs);
      return { verdicts, proposal: { run, events, timeMs, rests } };
    }
    const asked = jobs.flatMap(({ empty }) => (typeof empty === "object" ? [empty] : []));
    const rests =
      asked.find(({ after }) => after.position === head?.position && after.run.id === head.run.id)?.rests ??
      false;
    const proves = !isFinal(run) && jobs.some(({ empty }) => empty === "proof");
    return { verdicts, proposal: rests || proves ? { run, events, timeMs, rests } : undefined };
  }

  private complain(runId: string): void {
    const { context } = this;
    context.io.postNotice
      .add({ kind: "contended", runId })
      .catch(logFailure(context, "a notice was lost", runId));
  }
}
