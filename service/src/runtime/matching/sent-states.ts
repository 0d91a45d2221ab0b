import { LRUCache } from "lru-cache";
import type { LeasedTask } from "../../engine/commands/lease.js";
import type { Stamp } from "../../engine/json/state.js";
import type { Member } from "../../engine/json/text.js";

/** A smaller state is as quick to send as to look up. */
const SMALLEST_STATE_BYTES = 2048;
/** Each member takes some bytes of its own on the wire, for which an answer has only so much room. */
const MOST_MEMBERS = 2000;
const MOST_RUNS = 10_000;

export interface StateUpdate {
  /** It replaces what the worker keeps, and does not add to it. */
  readonly reset: boolean;
  readonly members: readonly Member[];
}

/** Which states the worker of one stream keeps, so that it is sent only what has changed. */
export class SentStates {
  private readonly kept: LRUCache<string, Stamp> | undefined;
  private readonly forgotten = new Set<string>();

  constructor(private readonly maxBytes: number) {
    if (maxBytes < SMALLEST_STATE_BYTES) return;
    this.kept = new LRUCache({
      maxSize: maxBytes,
      noDisposeOnSet: true,
      dispose: (_stamp, runId) => this.forgotten.add(runId),
    });
  }

  has(runId: string): boolean {
    return this.kept?.has(runId) ?? false;
  }

  /** Call it in the order in which the tasks are sent. Undefined if this one's state goes whole. */
  updateFor({ runId, state }: LeasedTask): StateUpdate | undefined {
    const { kept, maxBytes } = this;
    if (!kept || state.bytes < SMALLEST_STATE_BYTES || state.bytes > maxBytes) return undefined;
    const earlier = kept.get(runId);
    const changed = earlier && state.membersSince(earlier);
    const members = changed ?? state.membersSince() ?? [];
    if (members.length > MOST_MEMBERS) return undefined;
    kept.set(runId, state.stamp, { size: state.bytes });
    if (kept.size > MOST_RUNS) kept.pop();
    // The worker forgets after it has taken the tasks of the same response.
    this.forgotten.delete(runId);
    return { reset: !changed, members };
  }

  forget(runId: string): void {
    this.kept?.delete(runId);
  }

  /** The runs that the worker has yet to be told to forget. */
  takeForgotten(): string[] {
    const runIds = [...this.forgotten].slice(0, 1000);
    for (const runId of runIds) this.forgotten.delete(runId);
    return runIds;
  }
}
