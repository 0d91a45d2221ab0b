import { type Answer, type Command, decide, type NewRun } from "../../engine/decide.js";
import type { Entity, Holder, StoredEvent } from "../../engine/entity.js";
import { isNamedBy, type RunRef, unknownRun } from "./refs.js";
import type { AnyRevision } from "./revision.js";

/** What a job made of a run or a ledger. */
export type Change<A> = Holder & { readonly events: readonly StoredEvent[]; readonly answer: A };

/** A commit without events. */
export type EmptyCommit =
  /** Shows where the journal ends, which a read from a deposed primary cannot. */
  | { readonly kind: "proof" }
  /** Each of these is made only if no other commit has followed that revision. */
  | { readonly kind: "rest" | "deletion"; readonly after: AnyRevision };

/** Something to do with a run or a ledger in its next turn. Without `act` or `commit`, it only reads. */
export interface Job<A = unknown> {
  /** May be called again, on a newer revision, if the commit loses. Throws to refuse. */
  act?(entity: Entity | undefined, nowMs: number): Change<A>;
  readonly commit?: EmptyCommit | undefined;
  /** Called once the turn's outcome is durable, or proven current. */
  done(revision: AnyRevision | undefined, answer: A): void;
  fail(error: unknown): void;
  /** It acts on what most likely does not exist, so the turn need not look for that first. True for a ledger. */
  readonly creates?: NewRun | true | undefined;
  /** The user data that it may add to the commit. */
  readonly bytes?: number | undefined;
  /** Has first call on one of the tasks that the turn makes ready. The matcher knows what it is. */
  readonly taker?: object | undefined;
}

export function actOn<C extends Command>(ref: RunRef, command: C): NonNullable<Job<Answer<C>>["act"]> {
  return (run, nowMs) => {
    if (!isNamedBy(run, ref)) throw unknownRun(ref);
    return decide(run, command, nowMs);
  };
}
