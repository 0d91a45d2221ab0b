/**
 * A namespace may hold this many times what it leaves free. Alone it gets three quarters of a bound; several that
 * press on it tend to equal shares; and room remains for one more.
 */
const SHARE_OF_FREE = 3;

export interface Load {
  calls: number;
  bytes: number;
}

function fits(need: number, own: number, free: number): boolean {
  return need === 0 || (need <= free && (own === 0 || own + need <= SHARE_OF_FREE * (free - need)));
}

/** Counts calls and their bytes against a bound that namespaces share. */
export class Shares {
  private readonly total: Load = { calls: 0, bytes: 0 };
  private readonly shares = new Map<string, Load>();

  constructor(
    private readonly maxCalls = Infinity,
    private readonly maxBytes = Infinity,
  ) {}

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
      // What is larger than the whole bound must still get its turn.
      fits(Math.min(bytes, this.maxBytes / 2), own?.bytes ?? 0, this.maxBytes - this.total.bytes)
    );
  }

  /** Negative amounts give room back. */
  add(namespace: string, calls: number, bytes: number): void {
    const own = this.shares.get(namespace) ?? { calls: 0, bytes: 0 };
    for (const load of [own, this.total]) {
      load.calls += calls;
      load.bytes += bytes;
    }
    if (own.calls > 0 || own.bytes > 0) this.shares.set(namespace, own);
    else this.shares.delete(namespace);
  }
}
