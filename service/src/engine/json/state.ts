import { heapBytes, textBytes } from "../support/heap-bytes.js";
import { elementsOf, isList, type Member, membersOf, objectOf } from "./text.js";

/** What a key takes in a map, with the map's spare room. */
const SLOT_BYTES = 60;
/** What an entry takes besides the characters of its key and its value. */
const ENTRY_BYTES = 190;

interface Entry {
  readonly json: string;
  /** With its key, colon and comma. */
  readonly bytes: number;
  /** Of the state that set it. */
  readonly version: number;
}

/** Names a state without keeping it alive. */
export interface Stamp {
  /** Shared by the states that were made from one another by merges alone. */
  readonly lineage: symbol;
  /** Counts those merges. */
  readonly version: number;
}

function newStamp(): Stamp {
  return { lineage: Symbol(), version: 0 };
}

function entryOf([key, json]: Member, version: number): Entry {
  return { json, version, bytes: Buffer.byteLength(JSON.stringify(key)) + Buffer.byteLength(json) + 2 };
}

function objectBytes(entryBytes: number): number {
  return Math.max(2, entryBytes + 1);
}

/** A run's state: an immutable JSON object that is merged key by key and always knows its size. */
export class State {
  static readonly EMPTY = new State(new Map(), 0, newStamp());

  private text: string | undefined;
  private lastItems: readonly [key: string, items: readonly string[]] | undefined;
  private lastWithout: readonly [key: string, state: State] | undefined;

  private constructor(
    private readonly entries: ReadonlyMap<string, Entry>,
    private readonly entryBytes: number,
    readonly stamp: Stamp,
  ) {}

  static of(object: string): State {
    return State.EMPTY.with(membersOf(object));
  }

  get bytes(): number {
    return objectBytes(this.entryBytes);
  }

  /** What it takes in memory, at most. A value may be a view of a text that is an eighth longer. */
  get heapBytes(): number {
    return (
      textBytes(Math.ceil(this.bytes * (9 / 8))) + ENTRY_BYTES * this.entries.size + this.bytesBesidesEntries
    );
  }

  /** Its text is counted before it is made, since any read of the run may make it. */
  private get bytesBesidesEntries(): number {
    const answers = heapBytes(this.lastItems) + (this.lastWithout?.[1].bytesBesidesEntries ?? 0);
    return textBytes(this.bytes) + SLOT_BYTES * this.entries.size + answers;
  }

  get json(): string {
    return (this.text ??= objectOf(this.membersSince() ?? []));
  }

  get(key: string): string | undefined {
    return this.entries.get(key)?.json;
  }

  /** The items under a key, or undefined if it holds no list. Remembers its last answer, as `without` does. */
  items(key: string): readonly string[] | undefined {
    const json = this.get(key);
    if (json === undefined || !isList(json)) return undefined;
    if (this.lastItems?.[0] !== key) this.lastItems = [key, elementsOf(json)];
    return this.lastItems[1];
  }

  with(members: readonly Member[]): State {
    if (members.length === 0) return this;
    const entries = new Map(this.entries);
    const bytes = this.merge(members, (key, entry) => entries.set(key, entry));
    const { lineage } = this === State.EMPTY ? newStamp() : this.stamp;
    return new State(entries, bytes, { lineage, version: this.stamp.version + 1 });
  }

  /** What was merged after an earlier state, or undefined if this one was not made from that. Without one, all members. */
  membersSince(earlier?: Stamp): Member[] | undefined {
    const { lineage, version } = this.stamp;
    if (earlier && (earlier.lineage !== lineage || earlier.version > version)) return undefined;
    const members: Member[] = [];
    for (const [key, entry] of this.entries)
      if (entry.version > (earlier?.version ?? -1)) members.push([key, entry.json]);
    return members;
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
    return new State(entries, bytes, { ...newStamp(), version: this.stamp.version });
  }

  private merge(members: readonly Member[], put?: (key: string, entry: Entry) => void): number {
    let bytes = this.entryBytes;
    for (const member of members.length > 1 ? new Map(members) : members) {
      const entry = entryOf(member, this.stamp.version + 1);
      bytes += entry.bytes - (this.entries.get(member[0])?.bytes ?? 0);
      put?.(member[0], entry);
    }
    return bytes;
  }
}
