import { Refusal } from "../engine/errors.js";
import type { Runtime } from "../runtime/runtime.js";
import { type Entrance, Gate } from "./gate.js";
import { Pressure } from "./pressure.js";

const MIB = 1024 * 1024;

/** A caller hears UNAVAILABLE after this long. The work goes on, and holds its place until it is over. */
const ANSWER_WITHIN_MS = 15_000;

/** The dispatches that a namespace may have under way while the replica's thread is saturated. */
const PRESSED = { calls: 256, bytes: 4 * MIB };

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

  constructor(
    private readonly runtime: Runtime,
    private readonly pressure = new Pressure(),
  ) {}

  /**
   * Whether the namespace must wait for its dispatches under way before it adds one. Finishing runs frees the replica
   * and starting them does not, so dispatches are the first to be refused.
   */
  yields(namespace: string): boolean {
    const held = this.dispatches.heldBy(namespace);
    if (!held) return false;
    if (this.runtime.saturated || this.results.halfFull) return true;
    return (held.calls >= PRESSED.calls || held.bytes >= PRESSED.bytes) && this.pressure.refuses();
  }

  checkRoomForRun(namespace: string, bytes: number): void {
    if (this.yields(namespace) || !this.dispatches.hasRoom(namespace, 1, bytes))
      throw this.dispatches.refusal;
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
