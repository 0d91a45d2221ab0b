import { Refusal } from "../engine/errors.js";
import type { Runtime } from "../runtime/runtime.js";

const MIB = 1024 * 1024;

/** A caller hears UNAVAILABLE after this long. The work goes on, and holds its place until it is over. */
const ANSWER_WITHIN_MS = 15_000;

/** Bounds the calls of one kind that are under way, and the data that they carry. */
export class Gate {
  private calls = 0;
  private bytes = 0;

  constructor(
    private readonly what: string,
    private readonly maxCalls: number,
    private readonly maxBytes = Infinity,
  ) {}

  get halfFull(): boolean {
    return this.calls * 2 > this.maxCalls || this.bytes * 2 > this.maxBytes;
  }

  /** Returns the function to call on leaving. */
  enter(calls = 1, bytes = 0): () => void {
    if (this.calls + calls > this.maxCalls || this.bytes + bytes > this.maxBytes) throw overloaded(this.what);
    this.calls += calls;
    this.bytes += bytes;
    return () => {
      this.calls -= calls;
      this.bytes -= bytes;
    };
  }
}

function overloaded(what: string): Refusal {
  return new Refusal("overloaded", `this replica has too many ${what} under way; try again shortly`);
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
  /** Streams and calls that wait for a run's end. */
  readonly followers = new Gate("streams and waiting calls", 20_000);

  constructor(private readonly runtime: Runtime) {}

  /** Finishing runs frees the replica and starting them does not, so dispatches are the first to be refused. */
  checkRoomForRuns(): void {
    if (this.runtime.saturated || this.results.halfFull) throw overloaded("runs");
  }

  /** Does the work within the gate, and within the time that a caller should have to wait. */
  run<T>(gate: Gate, bytes: number, work: () => Promise<T>, calls = 1, onTimeout?: () => void): Promise<T> {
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
