import { elementsOf, isList, type Member, membersOf, objectOf } from "./text.js";

interface Entry {
  readonly json: string;
  /** With its key, colon and comma. */
  readonly bytes: number;
  items?: readonly string[];
}

function entryOf([key, json]: Member): Entry {
  return { json, bytes: Buffer.byteLength(JSON.stringify(key)) + Buffer.byteLength(json) + 2 };
}

function objectBytes(entryBytes: number): number {
  return Math.max(2, entryBytes + 1);
}

/** A run's state: an immutable JSON object that is merged key by key and always knows its size. */
export class State {
  static readonly EMPTY = new State(new Map(), 0);

  private text: string | undefined;
  private lastWithout: readonly [key: string, state: State] | undefined;

  private constructor(
    private readonly entries: ReadonlyMap<string, Entry>,
    private readonly entryBytes: number,
  ) {}

  static of(object: string): State {
    return State.EMPTY.with(membersOf(object));
  }

  get bytes(): number {
    return objectBytes(this.entryBytes);
  }

  get json(): string {
    return (this.text ??= objectOf(Array.from(this.entries, ([key, { json }]) => [key, json])));
  }

  get(key: string): string | undefined {
    return this.entries.get(key)?.json;
  }

  /** The items under a key, or undefined if it holds no list. */
  items(key: string): readonly string[] | undefined {
    const entry = this.entries.get(key);
    return entry && isList(entry.json) ? (entry.items ??= elementsOf(entry.json)) : undefined;
  }

  with(members: readonly Member[]): State {
    if (members.length === 0) return this;
    const entries = new Map(this.entries);
    return new State(
      entries,
      this.merge(members, (key, entry) => entries.set(key, entry)),
    );
  }

  /** The size that `with` would give, at a cost that does not depend on this state's size. */
  bytesWith(members: readonly Member[]): number {
    return objectBytes(this.merge(members));
  }

  /** Remembers its last answer, because every item of a for-each asks the same question. */
  without(key: string): State {
    if (!this.entries.has(key)) return this;
    if (this.lastWithout?.[0] !== key) this.lastWithout = [key, this.withoutAll([key])];
    return this.lastWithout[1];
  }

  withoutAll(keys: readonly string[]): State {
    const entries = new Map(this.entries);
    let bytes = this.entryBytes;
    for (const key of keys) {
      bytes -= entries.get(key)?.bytes ?? 0;
      entries.delete(key);
    }
    return new State(entries, bytes);
  }

  private merge(members: readonly Member[], put?: (key: string, entry: Entry) => void): number {
    let bytes = this.entryBytes;
    for (const member of members.length > 1 ? new Map(members) : members) {
      const entry = entryOf(member);
      bytes += entry.bytes - (this.entries.get(member[0])?.bytes ?? 0);
      put?.(member[0], entry);
    }
    return bytes;
  }
}
