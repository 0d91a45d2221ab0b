import { heapBytes } from "../support/heap-bytes.js";
import { narrowCopy } from "../support/strings.js";
import { elementsOf, isList, type Member, membersOf, objectOf } from "./text.js";

/** What a key takes in a map, with the map's spare room. */
const SLOT_BYTES = 60;
/** What an entry takes besides the characters of its key and its value. */
const ENTRY_BYTES = 260;
const LONG_VALUE = 1024;

interface Entry {
  readonly json: string;
  /** With its key, colon and comma. */
  readonly bytes: number;
  readonly heapBytes: number;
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

/** What a key adds to its value: itself, a colon and a comma. */
function frameBytes(key: string): number {
  return Buffer.byteLength(JSON.stringify(key)) + 2;
}

/**
 * Long values decide how many runs fit in a replica's cache. Those of ASCII are copied, since one that was cut from
 * a text with other letters takes two bytes a character. The eighth more is for a value that is a view of a longer text.
 */
function entryOf([key, given]: Member, version: number): Entry {
  const valueBytes = Buffer.byteLength(given);
  const isNarrow = valueBytes === given.length && valueBytes >= LONG_VALUE;
  return {
    json: isNarrow ? narrowCopy(given) : given,
    version,
    bytes: frameBytes(key) + valueBytes,
    heapBytes: ENTRY_BYTES + 2 * key.length + Math.ceil(given.length * (isNarrow ? 1 : 2) * (9 / 8)),
  };
}

function objectBytes(entryBytes: number): number {
  return Math.max(2, entryBytes + 1);
}

/** Every item of a for-each, and every reader of a run, asks for the same text. Only the last is kept, as it doubles a state. */
let lastText: readonly [state: State, json: string] | undefined;

/** A run's state: an immutable JSON object that is merged key by key and always knows its size. */
export class State {
  static readonly EMPTY = new State(new Map(), 0, 0, newStamp());

  private lastItems: readonly [key: string, items: readonly string[]] | undefined;
  private lastWithout: readonly [key: string, state: State] | undefined;

  private constructor(
    private readonly entries: ReadonlyMap<string, Entry>,
    private readonly entryBytes: number,
    private readonly entryHeapBytes: number,
    readonly stamp: Stamp,
  ) {}

  static of(object: string): State {
    return State.EMPTY.with(membersOf(object));
  }

  get bytes(): number {
    return objectBytes(this.entryBytes);
  }

  /** What it takes in memory, at most. */
  get heapBytes(): number {
    return this.entryHeapBytes + this.bytesBesidesEntries;
  }

  private get bytesBesidesEntries(): number {
    const answers = heapBytes(this.lastItems) + (this.lastWithout?.[1].bytesBesidesEntries ?? 0);
    return SLOT_BYTES * this.entries.size + answers;
  }

  get json(): string {
    if (lastText?.[0] !== this) lastText = [this, objectOf(this.membersSince() ?? [])];
    return lastText[1];
  }

  get(key: string): string | undefined {
    return this.entries.get(key)?.json;
  }

  /** What a key and its value add to the state's size. */
  bytesAt(key: string): number {
    return this.entries.get(key)?.bytes ?? 0;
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
    const version = this.stamp.version + 1;
    let [bytes, heap] = [this.entryBytes, this.entryHeapBytes];
    for (const member of members) {
      const [entry, before] = [entryOf(member, version), entries.get(member[0])];
      bytes += entry.bytes - (before?.bytes ?? 0);
      heap += entry.heapBytes - (before?.heapBytes ?? 0);
      entries.set(member[0], entry);
    }
    const { lineage } = this === State.EMPTY ? newStamp() : this.stamp;
    return new State(entries, bytes, heap, { lineage, version });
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
    let bytes = this.entryBytes;
    for (const [key, json] of members.length > 1 ? new Map(members) : members)
      bytes += frameBytes(key) + Buffer.byteLength(json) - this.bytesAt(key);
    return objectBytes(bytes);
  }

  /** Remembers its last answer, because every item of a for-each asks the same question. */
  without(key: string): State {
    if (!this.entries.has(key)) return this;
    if (this.lastWithout?.[0] !== key) this.lastWithout = [key, this.withoutAll([key])];
    return this.lastWithout[1];
  }

  withoutAll(keys: readonly string[]): State {
    const entries = new Map(this.entries);
    let [bytes, heap] = [this.entryBytes, this.entryHeapBytes];
    for (const key of keys) {
      bytes -= entries.get(key)?.bytes ?? 0;
      heap -= entries.get(key)?.heapBytes ?? 0;
      entries.delete(key);
    }
    return new State(entries, bytes, heap, { ...newStamp(), version: this.stamp.version });
  }
}
