import { type Answer, type Command, decide, type Decided } from "../engine/decide.js";
import { quote, Refusal } from "../engine/errors.js";
import { addressOf, isRunId, keyAddress } from "../engine/ids.js";
import type { Run } from "../engine/run.js";
import type { Head } from "./head.js";
import type { Taker } from "./taker.js";

/** Names a run. A run of another namespace, or one that took over the address later, is not it. */
export interface RunRef {
  readonly namespace: string | undefined;
  readonly address: string;
  readonly id?: string;
  readonly key?: string;
}

/** Without a namespace, for ids that come from the store and not from a caller. */
export function byId(namespace: string | undefined, id: string): RunRef {
  return { namespace, address: isRunId(id) ? addressOf(id) : "", id };
}

export function byKey(namespace: string, key: string): RunRef {
  return { namespace, address: keyAddress(namespace, key), key };
}

export function refOf(run: Run): RunRef {
  return { namespace: run.origin.namespace, address: addressOf(run.id), id: run.id };
}

export function isNamedBy(run: Run | undefined, { id, namespace }: RunRef): run is Run {
  return (
    run !== undefined &&
    (id ?? run.id) === run.id &&
    (namespace ?? run.origin.namespace) === run.origin.namespace
  );
}

export function unknownRun({ id, key = "" }: RunRef): Refusal {
  const name = id === undefined ? `idempotency key ${quote(key)}` : `id ${quote(id)}`;
  return new Refusal("not-found", `no run in this namespace has the ${name}`);
}

export function isNotFound(error: unknown): boolean {
  return error instanceof Refusal && error.kind === "not-found";
}

/** For a run that may have been deleted. */
export function ignoreNotFound(error: unknown): undefined {
  if (!isNotFound(error)) throw error;
}

/** Something to do with a run in its next turn. */
export interface Job<A = unknown> {
  /** May be called again, on a newer run, if the commit loses. Throws to refuse. */
  act?(run: Run | undefined, nowMs: number): Decided<A>;
  /** Called once the turn's outcome is durable, or proven current. */
  done(head: Head | undefined, answer: A): void;
  fail(error: unknown): void;
  /** It acts on a run that does not exist, so the turn need not look for one first. */
  readonly creates?: true;
  /** Asks for a commit without events: one that rests or deletes the run if it is still at this head, or one that proves where the journal ends. */
  readonly empty?: { readonly after: Head; readonly rests: true | "deleted" } | "proof";
  /** The user data that it may add to the commit. */
  readonly bytes?: number;
  /** Has first call on one of the tasks that the turn makes ready. */
  readonly taker?: Taker | undefined;
}

export function actOn<C extends Command>(ref: RunRef, command: C): NonNullable<Job<Answer<C>>["act"]> {
  return (run, nowMs) => {
    if (!isNamedBy(run, ref)) throw unknownRun(ref);
    return decide(run, command, nowMs);
  };
}
