import {
  type Answer,
  type Command,
  decide,
  type Decided,
  dispatch,
  type NewRun,
} from "../../engine/decide.js";
import { type Entity, entityOf, openingOf } from "../../engine/entity.js";
import { decideLedger, type LedgerAnswerTo, type LedgerCommand } from "../../engine/ledger/decide-ledger.js";
import type { Ledger } from "../../engine/ledger/ledger.js";
import type { Run } from "../../engine/model/run.js";
import type { CommitRecord } from "../../store/store.js";
import type { Cache } from "../support/cache.js";
import { Appender } from "./appender.js";
import { actOn, type Change, type EmptyCommit, type Job } from "./jobs.js";
import type { Journal } from "./journal.js";
import {
  anyById,
  byId,
  isNamedBy,
  type LedgerRef,
  type Ref,
  refOf,
  type RevisionAt,
  type RunRef,
  unknownRun,
} from "./refs.js";
import type { AnyRevision, LedgerRevision, Revision } from "./revision.js";
import type { Turns } from "./turns.js";

export interface Done<A, R extends AnyRevision = Revision> {
  readonly revision: R;
  readonly answer: A;
}

type Extras = Pick<Job, "bytes" | "taker" | "creates">;

/** The one way to read or change a run, or a ledger. Each call is a job in its turns. */
export class Runs {
  constructor(
    private readonly cache: Cache<AnyRevision>,
    private readonly journal: Journal,
    private readonly appender: Appender,
    private readonly turns: Turns,
  ) {}

  /** The run as it is now. */
  read<R extends Ref>(ref: R): Promise<RevisionAt<R> | undefined> {
    return this.after(ref, undefined);
  }

  /** A run that is claimed with its first commit, which is most likely also its last. */
  async assume(first: CommitRecord): Promise<AnyRevision | undefined> {
    return (await this.turns.assume(first)) ?? this.read(anyById(first.runId));
  }

  /** The same as `read`, for a caller that knows of a later commit than a read has shown. It makes a commit of its own. */
  prove(ref: RunRef): Promise<Revision | undefined> {
    return this.after(ref, { kind: "proof" });
  }

  /** For a caller that knows of this event. A deposed primary may show a journal that ends before it, and only a write can tell. */
  async readAsOf(ref: RunRef, sequence: number): Promise<Revision | undefined> {
    const revision = await this.read(ref);
    return revision && revision.run.sequence < sequence ? this.prove(ref) : revision;
  }

  /** For a caller that has let go of a run: the run at this position or a later one, which may not be the last. */
  async recall(ref: RunRef, position: number): Promise<Revision> {
    const cached = this.cache.get(ref.address);
    const known = cached?.run && isNamedBy(cached.run, ref) && cached.position >= position;
    const revision = known ? cached : await this.read(ref);
    if (!revision) throw unknownRun(ref);
    return revision;
  }

  /** The run as it is now, unless it is still at this position. A run is not loaded only to find that out. */
  async readIfPast(ref: RunRef & { id: string }, position: number): Promise<Revision | undefined> {
    if (!this.cache.peek(ref.address) && (await this.journal.read(ref.id, position + 1, 1)).length === 0)
      return undefined;
    return this.recall(ref, Infinity);
  }

  submit<C extends Command>(ref: RunRef, command: C, extras?: Extras): Promise<Done<Answer<C>>> {
    return this.change(ref, actOn(ref, command), extras);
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
    const ref = byId(undefined, fresh.id);
    const act = (
      existing: Entity | undefined,
      nowMs: number,
    ): Decided<{ created: boolean; answer?: Answer<C> }> => {
      const created = !existing;
      if (existing?.kind === "ledger" || (created && this.appender.wasDeleted(fresh.id)))
        throw unknownRun(ref);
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
    return this.change(ref, act, { bytes, creates: fresh });
  }

  /** Gives a ledger a command. With `blank`, the ledger is created if there is none. */
  submitToLedger<C extends LedgerCommand>(
    ref: LedgerRef,
    command: C,
    blank?: Ledger,
  ): Promise<Done<LedgerAnswerTo<C>, LedgerRevision>> {
    const act = (existing: Entity | undefined, nowMs: number): Change<LedgerAnswerTo<C>> => {
      if (isNamedBy(existing, ref)) return decideLedger(existing, command, nowMs);
      if (existing || !blank) throw unknownRun(ref);
      const decided = decideLedger(blank, command, nowMs);
      return { ...decided, events: [openingOf(blank), ...decided.events] };
    };
    return this.change(ref, act, { creates: blank && true });
  }

  /** Commits that the run rests, unless it has moved on. */
  rest(revision: AnyRevision): Promise<unknown> {
    return this.after(refOf(entityOf(revision)), { kind: "rest", after: revision });
  }

  /** Deletes the run unless it has moved on, and says whether it is gone. */
  async delete(revision: AnyRevision): Promise<boolean> {
    return !(await this.after(refOf(entityOf(revision)), { kind: "deletion", after: revision }));
  }

  private after<R extends Ref>(ref: R, commit: EmptyCommit | undefined): Promise<RevisionAt<R> | undefined> {
    return new Promise((resolve, fail) => {
      const done = (revision: AnyRevision | undefined): void =>
        resolve(revision && isNamedBy(entityOf(revision), ref) ? (revision as RevisionAt<R>) : undefined);
      this.turns.enqueue(ref.address, { done, fail, commit });
    });
  }

  private change<A, R extends AnyRevision>(
    ref: Ref,
    act: Job<A>["act"],
    extras?: Extras,
  ): Promise<Done<A, R>> {
    return new Promise((resolve, fail) => {
      const done = (revision: R, answer: A): void => resolve({ revision, answer });
      this.turns.enqueue(ref.address, { act, done, fail, ...extras });
    });
  }
}
