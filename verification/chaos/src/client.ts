import { type Definition, type DispatchedRun, RunCancelledError, RunFailedError, type Weir } from "@weir/sdk";
import type { Dice } from "./dice.js";

export type State = Record<string, unknown>;

/** What clients were told about the run with one idempotency key. */
export interface Told {
  readonly key: string;
  readonly dispatches: { id: string; created: boolean }[];
  readonly signals: { id: string; duplicate: boolean }[];
  /** The sequences of the events that a watch showed. */
  watched?: number[];
  end?: "runCompleted" | "runFailed" | "runCancelled";
  stateJson?: string;
  /** A call failed, or the outcome was not the workload's. */
  error?: string;
}

/** Drives one run through the SDK, and notes every answer. */
export class Client {
  constructor(
    private readonly connections: readonly Weir[],
    private readonly workflow: Definition<never>,
    private readonly told: Told,
    readonly dice: Dice,
  ) {}

  async dispatch(input: object): Promise<DispatchedRun<unknown>> {
    const run = await this.weir().dispatch(this.workflow, input as never, { idempotencyKey: this.told.key });
    this.told.dispatches.push({ id: run.id, created: run.created });
    return run;
  }

  /** Dispatches and waits in one call. The run must complete. */
  execute<Final>(input: object): Promise<Final> {
    const options = { idempotencyKey: this.told.key };
    return this.outcome("runCompleted", this.weir().execute(this.workflow, input as never, options));
  }

  async signal(name: string, data: object, signalId: string): Promise<void> {
    const { duplicate } = await this.weir().runByKey(this.told.key).signal(name, data, { signalId });
    this.told.signals.push({ id: signalId, duplicate });
  }

  async watch(): Promise<void> {
    const watched: number[] = (this.told.watched = []);
    for await (const { sequence } of this.weir().runByKey(this.told.key).events())
      watched.push(Number(sequence));
  }

  /** Waits for the run to end, which it must do in this way, and returns its state. */
  ends<Final = State>(expected: Told["end"] = "runCompleted"): Promise<Final> {
    return this.outcome(expected, this.weir().runByKey(this.told.key).result());
  }

  private async outcome<Final>(expected: Told["end"], result: Promise<unknown>): Promise<Final> {
    let state: unknown;
    try {
      state = await result;
      this.told.end = "runCompleted";
    } catch (error) {
      if (!(error instanceof RunFailedError || error instanceof RunCancelledError)) throw error;
      state = error.run.state;
      this.told.end = error instanceof RunFailedError ? "runFailed" : "runCancelled";
    }
    this.told.stateJson = JSON.stringify(state);
    if (this.told.end !== expected) throw new Error(`it ended with ${this.told.end}, not ${expected}`);
    return state as Final;
  }

  private weir(): Weir {
    return this.dice.pick(this.connections);
  }
}
