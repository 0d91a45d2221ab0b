import { Refusal } from "../engine/support/errors.js";
import type { Runtime } from "../runtime/replica.js";
import { Pressure } from "./pressure.js";
import { type Bounds, type Entrance, type Place, Semaphore } from "./semaphore.js";

const KIB = 1024;
const MIB = 1024 * KIB;

/** A caller hears UNAVAILABLE after this long. The work goes on, and holds its place until it is over. */
const ANSWER_WITHIN_MS = 15_000;

/** The dispatches that a namespace may have under way while the replica's thread is saturated. */
const PRESSED = { calls: 256, bytes: 4 * MIB };
/** And, of unbatched ones, while their refusals take much of it, so that what is left goes to finishing runs. */
const FLOODED_CALLS = 16;

/** A message takes its own bytes in a port, and up to twice that in the strings that it was made from. */
export function sendingBytes(messageBytes: number): number {
  return 3 * messageBytes;
}

/** Calls that send this much or less need no room for it. Bounds on their number cover it. */
export const SMALL_SENDING_BYTES = 16 * KIB;

const SENDING = { smallBytes: SMALL_SENDING_BYTES, line: { calls: 32_768 } };

/** Lets a burst wait for room, and refuses a flood quickly. Each kind of call has room of its own. */
export class Admission {
  readonly dispatches = this.bound("dispatches", {
    calls: 2048,
    bytes: 32 * MIB,
    line: { calls: 2048, bytes: 16 * MIB },
  });
  readonly commands = this.bound("calls", {
    calls: 4096,
    bytes: 32 * MIB,
    line: { calls: 4096, bytes: 16 * MIB },
  });
  readonly results = this.bound("results and heartbeats", {
    calls: 16_384,
    bytes: 64 * MIB,
    line: { calls: 16_384, bytes: 16 * MIB },
  });
  readonly polls = this.bound("polls", { calls: 10_000, line: { calls: 1024 } });
  readonly lists = this.bound("lists", { calls: 32, line: { calls: 1024 } });
  readonly exports = this.bound("exports", { calls: 16, line: { calls: 1024 } });
  /** Each holds a batch of its file's pieces, of 16 MiB at most. */
  readonly transfers = this.bound("transfers of artifacts", { calls: 16, line: { calls: 256 } });
  /** Each holds a connection to the database. */
  readonly feeds = this.bound("streams of many runs", { calls: 200, line: { calls: 200 } });
  /** Watches, and calls that wait for a run's end. They hold their requests, and nothing of the run. */
  readonly followers = this.bound("streams and waiting calls", {
    calls: 20_000,
    bytes: 64 * MIB,
    line: { calls: 1024 },
  });
  /** The large requests among those are counted apart, so that they cannot shut out calls that only name a run. */
  readonly largeRequests = this.bound("waiting calls with large requests", {
    bytes: 128 * MIB,
    line: { calls: 0 },
  });
  /** What is on its way to callers. Watchers that do not read take none of the room for answers. */
  readonly answers = this.bound("large answers", { bytes: 96 * MIB, ...SENDING });
  readonly streamed = this.bound("large messages of streams", { bytes: 192 * MIB, ...SENDING });
  /** Nor do they take any from workers. */
  readonly tasks = this.bound("large messages to workers", { bytes: 96 * MIB, ...SENDING });

  constructor(
    private readonly runtime: Runtime,
    private readonly pressure = new Pressure(),
  ) {}

  /**
   * Whether the namespace must wait for its dispatches under way before it adds one. Finishing runs frees the replica
   * and starting them does not, so dispatches are the first to be refused.
   */
  yields(namespace: string, unbatched = false): boolean {
    const held = this.dispatches.held.heldBy(namespace);
    if (!held) return false;
    if (this.runtime.saturated || this.results.held.halfFull) return true;
    const mostCalls = unbatched && this.pressure.flooding.has(namespace) ? FLOODED_CALLS : PRESSED.calls;
    return (
      (held.calls >= mostCalls || held.bytes >= PRESSED.bytes) &&
      this.pressure.refuses(unbatched ? namespace : undefined)
    );
  }

  checkRoomForRun(namespace: string, bytes: number): void {
    if (this.yields(namespace) || this.dispatches.refuses(namespace, bytes)) throw this.dispatches.refusal;
  }

  /** Does the work once there is room for it, and within the time that a caller should have to wait. */
  run<T>(
    entrance: Entrance,
    bytes: number,
    work: () => Promise<T>,
    calls = 1,
    onTimeout?: () => void,
  ): Promise<T> {
    // Without a wait the work begins at once, so that the calls of a batch begin in their order.
    const place = entrance.tryEnter(calls, bytes);
    if (place) return this.runIn(place, work, onTimeout);
    return entrance.enter(calls, bytes).then((later) => this.runIn(later, work, onTimeout));
  }

  private bound(what: string, bounds: Bounds): Semaphore {
    return new Semaphore(
      { setTimer: (...timer) => this.runtime.context.host.setTimer(...timer) },
      what,
      bounds,
    );
  }

  private runIn<T>(place: Place, work: () => Promise<T>, onTimeout?: () => void): Promise<T> {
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
          place.leave();
          cancelTimer();
          settle(value);
        };
      work().then(finish(resolve), finish(reject));
    });
  }
}
