import { Refusal } from "../engine/errors.js";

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

  heldBy(namespace: string): Readonly<Load> | undefined {
    return this.shares.get(namespace);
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
