import type { Entity } from "../../engine/entity.js";
import { quote, Refusal } from "../../engine/support/errors.js";
import { addressOf, isRunId, keyAddress } from "../../engine/support/ids.js";
import type { AnyRevision, LedgerRevision, Revision } from "./revision.js";

/** Names a run or a ledger. One of another namespace, or one that took over the address later, is not it. */
export interface Ref<Kind extends Entity["kind"] | undefined = Entity["kind"] | undefined> {
  /** Undefined for whichever is there. */
  readonly kind: Kind;
  readonly namespace: string | undefined;
  readonly address: string;
  readonly id?: string;
  readonly key?: string;
}

export type RunRef = Ref<"run">;
export type LedgerRef = Ref<"ledger">;

export type RevisionAt<R extends Ref> = R extends RunRef
  ? Revision
  : R extends LedgerRef
    ? LedgerRevision
    : AnyRevision;

/** Without a namespace, for ids that come from the store and not from a caller. */
export function byId(namespace: string | undefined, id: string): RunRef {
  return { kind: "run", namespace, address: isRunId(id) ? addressOf(id) : "", id };
}

export function byKey(namespace: string, key: string): RunRef {
  return { kind: "run", namespace, address: keyAddress(namespace, key), key };
}

export function anyById(id: string): Ref<undefined> {
  return { ...byId(undefined, id), kind: undefined };
}

export function refOf<E extends Entity>({ kind, origin, id }: E): Ref<E["kind"]> {
  return { kind, namespace: origin.namespace, address: addressOf(id), id };
}

export function isNamedBy<R extends Ref>(
  entity: Entity | undefined,
  { kind, id, namespace }: R,
): entity is Extract<Entity, { kind: NonNullable<R["kind"]> }> {
  return (
    entity !== undefined &&
    (kind ?? entity.kind) === entity.kind &&
    (id ?? entity.id) === entity.id &&
    (namespace ?? entity.origin.namespace) === entity.origin.namespace
  );
}

export function unknownRun({ id, key = "" }: Ref): Refusal {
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
