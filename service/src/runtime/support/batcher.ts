import { UNREAD } from "../../store/store.js";
import type { Host } from "./host.js";

const MAX_ITEMS = 1000;
const MAX_BYTES = 4 * 1024 * 1024;
const WORTH_SENDING = 32;

interface Waiting<Item, Result> {
  readonly item: Item;
  resolve(result: Result): void;
  reject(error: unknown): void;
}

export type Send<Item, Result> = (
  items: Item[],
) => Promise<readonly (Result | typeof UNREAD)[]> | Promise<void>;

/** Group commit, for reads too: whatever is waiting goes out as one call, with no timer, one call at a time. */
export class Batcher<Item, Result = void> {
  private readonly waiting: Waiting<Item, Result>[] = [];
  private sending: Promise<void> | undefined;
  private deferred = false;
  /** The last answer had no room for some of its items. */
  private behind = false;

  /** `send` returns one result for each item, or nothing. */
  constructor(
    private readonly host: Host,
    private readonly send: Send<Item, Result>,
    private readonly bytesOf: (item: Item) => number = () => 0,
  ) {}

  add(item: Item): Promise<Result> {
    return new Promise((resolve, reject) => {
      const count = this.waiting.push({ item, resolve, reject });
      // The database can work on these while the replica handles the rest of its input.
      if (count === WORTH_SENDING) queueMicrotask(() => this.flush());
      this.schedule();
    });
  }

  /** Resolves once no item is left over from an earlier call. */
  async caughtUp(): Promise<void> {
    while (this.behind) await this.sending;
  }

  private schedule(): void {
    if (this.sending || this.deferred || this.waiting.length === 0) return;
    this.deferred = true;
    this.host.defer(() => {
      this.deferred = false;
      this.flush();
    });
  }

  private flush(): void {
    if (this.sending || this.waiting.length === 0) return;
    const batch = takeBounded(this.waiting, MAX_ITEMS, MAX_BYTES, ({ item }) => this.bytesOf(item));
    this.sending = this.settle(batch).then((unread) => {
      this.sending = undefined;
      this.behind = unread.length > 0;
      this.waiting.unshift(...unread);
      if (this.behind) this.flush();
      else this.schedule();
    });
  }

  /** Returns those that are still waiting. */
  private async settle(batch: Waiting<Item, Result>[]): Promise<Waiting<Item, Result>[]> {
    const unread: Waiting<Item, Result>[] = [];
    try {
      const results = (await this.send(batch.map(({ item }) => item))) as readonly Result[] | undefined;
      for (const [index, waiting] of batch.entries()) {
        if (results?.[index] === UNREAD) unread.push(waiting);
        else waiting.resolve(results?.[index] as Result);
      }
    } catch (error) {
      for (const waiting of batch) waiting.reject(error);
    }
    return unread;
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
