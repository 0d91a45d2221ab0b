/** A handler that only waits is suspended after this long, and sooner in a worker that is short of slots. */
const IDLE_MS = { roomy: 1000, crowded: 20 };

/** "asking" for leave to begin, "running" until its end is stored, or "waiting" for the service to end it. */
export type Phase = "asking" | "running" | "waiting";

export interface OpenStep {
  readonly key: string;
  readonly outer: OpenStep | undefined;
  phase: Phase;
  /** How many steps inside it are open. While any is, those say whether the handler is busy. */
  inner: number;
}

export interface IdleListener {
  crowded(): boolean;
  /** Every open step has been waiting for a while. */
  idle(keys: string[]): void;
}

/** The steps that a handler has begun and not got the outcomes of, and the order in which it gets those. */
export class OpenSteps {
  private readonly all = new Set<OpenStep>();
  private readonly ready: { sequence: bigint; deliver: () => void }[] = [];
  private timer: NodeJS.Timeout | undefined;
  private hasWaited = false;
  private onQuiet: (() => void) | undefined;

  constructor(private readonly listener: IdleListener) {}

  open(key: string, outer: OpenStep | undefined): OpenStep {
    const step: OpenStep = { key, outer, phase: "asking", inner: 0 };
    this.all.add(step);
    if (outer) outer.inner++;
    this.changed();
    return step;
  }

  set(step: OpenStep, phase: Phase): void {
    if (step.phase === phase) return;
    step.phase = phase;
    this.hasWaited ||= phase === "waiting";
    this.changed();
  }

  close(step: OpenStep): void {
    this.all.delete(step);
    if (step.outer) step.outer.inner--;
    this.changed();
  }

  /**
   * Resolves for one step at a time, each in a turn of the event loop of its own, and in the order in which they ended. So
   * branches that run side by side go on in the same order when they are replayed, and name their next steps alike.
   */
  inTurn(sequence: bigint | undefined): Promise<void> | undefined {
    if (sequence === undefined && this.all.size === 1) return undefined;
    return new Promise((deliver) => {
      const entry = { sequence: sequence ?? 2n ** 63n, deliver };
      this.ready.splice(this.ready.findLastIndex((other) => other.sequence <= entry.sequence) + 1, 0, entry);
      setImmediate(() => this.ready.shift()?.deliver());
    });
  }

  /** Calls back once no step's function is running, so that all that was paid for is stored. */
  whenQuiet(callback: () => void): void {
    this.onQuiet = callback;
    this.changed();
  }

  private leaves(): OpenStep[] {
    return [...this.all].filter(({ inner }) => inner === 0);
  }

  private changed(): void {
    if (this.hasWaited) clearTimeout(this.timer);
    const { onQuiet } = this;
    if (!onQuiet) {
      if (this.hasWaited && this.all.size > 0)
        this.timer = setTimeout(
          () => this.checkIdle(),
          this.listener.crowded() ? IDLE_MS.crowded : IDLE_MS.roomy,
        );
    } else if (
      !this.leaves().some(({ phase, outer }) => phase === "running" || (phase === "asking" && outer))
    ) {
      this.onQuiet = undefined;
      this.hasWaited = false;
      onQuiet();
    }
  }

  private checkIdle(): void {
    const leaves = this.leaves();
    if (leaves.every(({ phase }) => phase === "waiting")) this.listener.idle(leaves.map(({ key }) => key));
  }
}
