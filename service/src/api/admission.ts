import { Refusal } from "../engine/errors.js";
import type { Runtime } from "../runtime/runtime.js";

const MIB = 1024 * 1024;

/** A caller hears UNAVAILABLE after this long. The work goes on, and holds its place until it is over. */
const ANSWER_WITHIN_MS = 15_000;

/**
 * A namespace may hold this many times what it leaves free. Alone it gets three quarters of a gate; several that
 * press on it tend to equal shares; and room remains for one more.
 */
const SHARE_OF_FREE = 3;

interface Load {
  calls: number;
  bytes: number;
}

/** A gate, or one namespace's way into it. */
export interface Entrance {
  /** Returns the function to call on leaving. */
  enter(calls?: number, bytes?: number): () => void;
}

function fits(need: number, own: number, free: number): boolean {
  return need === 0 || (need <= free && (own === 0 || own + need <= SHARE_OF_FREE * (free - need)));
}

/** Bounds the calls of one kind that are under way, and the data that they carry. */
export class Gate implements Entrance {
  private readonly total: Load = { calls: 0, bytes: 0 };
  private readonly shares = new Map<string, Load>();
  /** Made once: under a flood, capturing stack traces would be much of the cost of refusing. */
  readonly refusal: Refusal;

  constructor(
    what: string,
    private readonly maxCalls: number,
    private readonly maxBytes = Infinity,
  ) {
    this.refusal = new Refusal(
      "overloaded",
      `this replica has too many ${what} under way; try again shortly`,
    );
  }

  get halfFull(): boolean {
    return this.total.calls * 2 > this.maxCalls || this.total.bytes * 2 > this.maxBytes;
  }

  isUsedBy(namespace: string): boolean {
    return this.shares.has(namespace);
  }

  hasRoom(namespace: string, calls: number, bytes: number): boolean {
    const own = this.shares.get(namespace);
    return (
      fits(calls, own?.calls ?? 0, this.maxCalls - this.total.calls) &&
      fits(bytes, own?.bytes ?? 0, this.maxBytes - this.total.bytes)
    );
  }

  of(namespace: string): Entrance {
    return { enter: (calls, bytes) => this.enter(calls, bytes, namespace) };
  }

  /** Calls that belong to no namespace have one share between them. */
  enter(calls = 1, bytes = 0, namespace = ""): () => void {
    if (!this.hasRoom(namespace, calls, bytes)) throw this.refusal;
    this.add(namespace, calls, bytes);
    return () => {
      this.add(namespace, -calls, -bytes);
    };
  }

  private add(namespace: string, calls: number, bytes: number): void {
    const own = this.shares.get(namespace) ?? { calls: 0, bytes: 0 };
    for (const load of [own, this.total]) {
      load.calls += calls;
      load.bytes += bytes;
    }
    if (own.calls > 0 || own.bytes > 0) this.shares.set(namespace, own);
    else this.shares.delete(namespace);
  }
}

/** Refuses quickly what the replica has no room for. Each kind of call has room of its own. */
export class Admission {
  readonly dispatches = new Gate("dispatches", 2048, 32 * MIB);
  readonly commands = new Gate("calls", 4096, 32 * MIB);
  readonly lists = new Gate("lists", 32);
  /** Each holds a connection to the database. */
  readonly feeds = new Gate("streams of many runs", 200);
  readonly exports = new Gate("exports", 16);
  readonly results = new Gate("results and heartbeats", 16_384, 64 * MIB);
  readonly polls = new Gate("polls", 10_000);
  /** Streams and calls that wait for a run's end. Each keeps the run's state in memory. */
  readonly followers = new Gate("streams and waiting calls", 20_000, 128 * MIB);

  constructor(private readonly runtime: Runtime) {}

  /**
   * Finishing runs frees the replica and starting them does not, so dispatches are the first to be refused. While
   * results queue up, each namespace may have just one under way.
   */
  checkRoomForRun(namespace: string, bytes: number): void {
    const { dispatches, results, runtime } = this;
    const yields = results.halfFull && dispatches.isUsedBy(namespace);
    if (runtime.saturated || yields || !dispatches.hasRoom(namespace, 1, bytes)) throw dispatches.refusal;
  }

  /** Does the work within the gate, and within the time that a caller should have to wait. */
  run<T>(
    gate: Entrance,
    bytes: number,
    work: () => Promise<T>,
    calls = 1,
    onTimeout?: () => void,
  ): Promise<T> {
    const leave = gate.enter(calls, bytes);
    return new Promise((resolve, reject) => {
      const cancelTimer = this.runtime.context.host.setTimer(ANSWER_WITHIN_MS, () => {
        onTimeout?.();
        reject(
          new Refusal("unavailable", "the database did not answer in time; the call may yet take effect"),
        );
      });
      const finish =
        <V>(settle: (value: V) => void): ((value: V) => void) =>
        (value) => {
          leave();
          cancelTimer();
          settle(value);
        };
      work().then(finish(resolve), finish(reject));
    });
  }
}
