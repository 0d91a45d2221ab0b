import { Refusal } from "../engine/support/errors.js";
import { type Cancellation, type Host, type Load, Shares } from "../runtime/replica.js";
import type { Call } from "./route.js";
import { namespaceOf } from "./validate.js";

/** Long enough for a burst to pass, and short enough that the caller of a replica in trouble soon tries another. */
export const BRIEF_WAIT_MS = 2000;
export const PATIENT_WAIT_MS = 60_000;

const CALLER_GONE = new Refusal("unavailable", "the caller has gone");

export interface Bounds extends Partial<Load> {
  /** So few bytes are counted, but never made to wait. */
  readonly smallBytes?: number;
  /** Of the calls that wait for room. Without `bytes`, a call does not have its data until it is admitted. */
  readonly line: Partial<Load>;
}

/** The room that one call holds. */
export interface Place {
  /** Corrects a guess. It cannot be refused, so it may keep others waiting for longer. */
  resize(bytes: number): void;
  /** Safe to call twice. */
  leave(): void;
}

/** One call's way into a semaphore. */
export interface Entrance {
  /** Undefined if the call would have to wait. */
  tryEnter(calls?: number, bytes?: number): Place | undefined;
  /** Waits briefly, and is then refused as overloaded. */
  enter(calls?: number, bytes?: number): Promise<Place>;
  /** For a call that has been admitted, and so can no longer be told that it had no effect. It ends as unavailable. */
  enterPatiently(calls: number, bytes: number): Promise<Place>;
}

interface Waiter extends Readonly<Load> {
  admit(): void;
}

/** The calls of one namespace that wait, oldest first. */
interface Line {
  readonly waiters: Set<Waiter>;
  /** A call has waited in vain. This is a flood and not a burst, so others are refused at once until the line is empty. */
  flooded: boolean;
}

/** Bounds the calls of one kind that are under way, and their data. Namespaces take turns at the room that comes free. */
export class Semaphore {
  readonly held: Shares;
  /** Made once: under a flood, capturing stack traces would be much of the cost of refusing. */
  readonly refusal: Refusal;
  private readonly waiting: Shares;
  /** The namespace whose turn is next comes first. */
  private readonly lines = new Map<string, Line>();

  constructor(
    private readonly host: Pick<Host, "setTimer">,
    what: string,
    private readonly bounds: Bounds,
  ) {
    this.held = new Shares(bounds.calls, bounds.bytes);
    this.waiting = new Shares(bounds.line.calls, bounds.line.bytes);
    this.refusal = tooMany(what);
  }

  of(call: Call): Entrance {
    const namespace = namespaceOf(call);
    const enter = async (calls: number, bytes: number, patient: boolean): Promise<Place> =>
      this.tryEnter(namespace, calls, bytes) ??
      this.wait(namespace, { calls, bytes }, call.cancellation, patient);
    return {
      tryEnter: (calls = 1, bytes = 0) => this.tryEnter(namespace, calls, bytes),
      enter: (calls = 1, bytes = 0) => enter(calls, bytes, false),
      enterPatiently: (calls, bytes) => enter(calls, bytes, true),
    };
  }

  /** Whether one more call would be refused without a wait. */
  refuses(namespace: string, bytes: number): boolean {
    return !this.admits(namespace, 1, bytes) && !this.mayWait(namespace, { calls: 1, bytes }, false);
  }

  private admits(namespace: string, calls: number, bytes: number): boolean {
    if (calls === 0 && bytes <= (this.bounds.smallBytes ?? 0)) return true;
    return !this.lines.has(namespace) && this.held.hasRoom(namespace, calls, bytes);
  }

  private mayWait(namespace: string, { calls, bytes }: Load, patient: boolean): boolean {
    if (!patient && this.lines.get(namespace)?.flooded) return false;
    return this.waiting.hasRoom(namespace, Math.max(1, calls), bytes);
  }

  private tryEnter(namespace: string, calls: number, bytes: number): Place | undefined {
    return this.admits(namespace, calls, bytes) ? this.place(namespace, calls, bytes) : undefined;
  }

  private place(namespace: string, calls: number, bytes: number): Place {
    this.held.add(namespace, calls, bytes);
    let left = false;
    const change = (newCalls: number, newBytes: number): void => {
      if (left) return;
      this.held.add(namespace, newCalls - calls, newBytes - bytes);
      [calls, bytes] = [newCalls, newBytes];
      this.admitWaiting();
    };
    return {
      resize: (newBytes) => change(calls, newBytes),
      leave: (): void => {
        change(0, 0);
        left = true;
      },
    };
  }

  private wait(namespace: string, need: Load, cancellation: Cancellation, patient: boolean): Promise<Place> {
    const refusal = (): Refusal =>
      patient ? new Refusal("unavailable", this.refusal.message) : this.refusal;
    if (cancellation.cancelled) throw CALLER_GONE;
    if (!this.mayWait(namespace, need, patient)) throw refusal();
    const line = this.lines.get(namespace) ?? { waiters: new Set(), flooded: false };
    this.lines.set(namespace, line);
    const count = Math.max(1, need.calls);
    this.waiting.add(namespace, count, need.bytes);

    return new Promise((resolve, reject) => {
      const stepOut = (): void => {
        cancelTimer();
        stopListening();
        this.waiting.add(namespace, -count, -need.bytes);
        line.waiters.delete(waiter);
        if (line.waiters.size === 0) this.lines.delete(namespace);
      };
      const giveUp = (reason: Refusal): void => {
        stepOut();
        reject(reason);
        // The call behind this one may be smaller.
        this.admitWaiting();
      };
      const waiter = {
        ...need,
        admit: (): void => {
          stepOut();
          resolve(this.place(namespace, need.calls, need.bytes));
        },
      };
      const cancelTimer = this.host.setTimer(patient ? PATIENT_WAIT_MS : BRIEF_WAIT_MS, () => {
        line.flooded = true;
        giveUp(refusal());
      });
      const stopListening = cancellation.onCancel(() => giveUp(CALLER_GONE));
      line.waiters.add(waiter);
    });
  }

  private admitWaiting(): void {
    // A namespace that is served goes to the end of the map, where this loop comes to it again.
    for (const [namespace, line] of this.lines) {
      const [first] = line.waiters;
      if (!first || !this.held.hasRoom(namespace, first.calls, first.bytes)) continue;
      first.admit();
      if (this.lines.delete(namespace)) this.lines.set(namespace, line);
    }
  }
}

export function tooMany(what: string): Refusal {
  return new Refusal("overloaded", `this replica has too many ${what} under way; try again shortly`);
}
