import type { Host } from "./host.js";

const MAX_ITEMS = 1000;
const MAX_BYTES = 4 * 1024 * 1024;

interface Waiting<Item, Result> {
  readonly item: Item;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

/** Group commit, for reads too: whatever is waiting goes out as one call, with no timer, one call at a time. */
export class Batcher<Item, Result = void> {
  private readonly waiting: Waiting<Item, Result>[] = [];
  private busy = false;

  /** `send` returns one result for each item, or nothing. */
  constructor(
    private readonly host: Host,
    private readonly send: (items: Item[]) => Promise<readonly Result[]> | Promise<void>,
    private readonly bytesOf: (item: Item) => number = () => 0,
  ) {}

  add(item: Item): Promise<Result> {
    return new Promise((resolve, reject) => {
      this.waiting.push({ item, resolve, reject });
      this.schedule();
    });
  }

  private schedule(): void {
    if (this.busy || this.waiting.length === 0) return;
    this.busy = true;
    this.host.defer(() => void this.flush());
  }

  private async flush(): Promise<void> {
    const batch = takeBounded(this.waiting, MAX_ITEMS, MAX_BYTES, ({ item }) => this.bytesOf(item));
    try {
      const results = (await this.send(batch.map(({ item }) => item))) as readonly Result[] | undefined;
      for (const [index, waiting] of batch.entries()) waiting.resolve(results?.[index] as Result);
    } catch (error) {
      for (const waiting of batch) waiting.reject(error);
    }
    this.busy = false;
    this.schedule();
  }
}

/** Removes and returns the first items that fit both bounds, and always at least one. */
export function takeBounded<T>(
  queue: T[],
  maxItems: number,
  maxBytes: number,
  bytesOf: (item: T) => number,
): T[] {
  let count = 0;
  for (let bytes = 0; count < queue.length && count < maxItems; count++) {
    bytes += bytesOf(queue[count] as T);
    if (bytes > maxBytes && count > 0) break;
  }
  return queue.splice(0, count);
}
