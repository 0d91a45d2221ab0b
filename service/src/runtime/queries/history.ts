import type { AppliedAttempt } from "../../engine/commands/report-cost.js";
import type { LeaseRef } from "../../engine/model/attempts.js";
import { type Event, isPublic, type PublicEvent } from "../../engine/model/events.js";
import type { Plan } from "../../engine/model/plan.js";
import { invalid } from "../../engine/support/errors.js";
import type { CommitRecord } from "../../store/store.js";
import type { Definitions } from "../catalog/definitions.js";
import { type Body, bodyOf } from "../commit/body.js";
import { type Journal, UnreadableRun } from "../commit/journal.js";
import { type RunRef, unknownRun } from "../commit/refs.js";
import type { Revision } from "../commit/revision.js";
import type { Runs } from "../commit/runs.js";
import type { Past } from "./past.js";
import { StreamPosition, StreamReader } from "./stream-reader.js";

/** What a page of commits is meant to weigh. Their sizes are known only once they are read. */
const PAGE_BYTES = 1024 * 1024;
const FIRST_PAGE = 8;
const LARGEST_PAGE = 512;
/** Small commits may be followed by ones as large as the run's state. A page of those is no more than this. */
const WORST_PAGE_BYTES = 16 * PAGE_BYTES;

export interface Entry {
  readonly sequence: number;
  readonly timeMs: number;
  /** The name of the step that the run was at, or that a late event's attempt belongs to. */
  readonly step: string;
  readonly event: PublicEvent;
}

function entriesOf(plan: Plan, { sequence: before, stepIndex: firstStep, timeMs, events }: Body): Entry[] {
  let stepIndex = firstStep;
  return (events as readonly Event[]).filter(isPublic).map((event, offset) => {
    if (event.type === "stepStarted" || event.type === "undoStarted") stepIndex = event.index;
    // A run that has undone its steps ends at the step where it stopped.
    if (event.type === "runFailed" || event.type === "runCancelled") stepIndex = event.stoppedAt ?? stepIndex;
    const index = ("stepIndex" in event ? event.stepIndex : undefined) ?? stepIndex;
    const step = event.type === "runDispatched" ? "" : (plan.steps[index]?.name ?? "");
    return { sequence: before + offset + 1, timeMs, step, event };
  });
}

/** A place in one run's events. It holds neither the run nor a page, so it may be kept for as long as a caller likes. */
export class EventReader {
  private readonly runId: string;
  private readonly namespace: string;
  private readonly hash: string;
  /** The position of the commit that holds the next event, once it is known. */
  private next: number | undefined;
  private end: Pick<Revision, "position" | "journalBytes" | "snapshot"> | undefined;
  private endSequence = 0;
  /** No less than what is left to read. Infinity if this replica has not read that part of the journal. */
  private unreadBytes = 0;
  private pageSize = FIRST_PAGE;
  private stateBytes = 0;

  constructor(
    private readonly journal: Journal,
    private readonly definitions: Definitions,
    private readonly past: Past,
    revision: Revision,
    /** Of the last event that was read. */
    public sequence: number,
  ) {
    this.runId = revision.run.id;
    this.namespace = revision.run.origin.namespace;
    this.hash = revision.run.plan.hash;
    if (sequence === 0) this.next = 0;
    this.extendTo(revision);
  }

  get caughtUp(): boolean {
    return this.sequence >= this.endSequence;
  }

  /** A guess at the text of the next page. */
  get pageBytes(): number {
    // A commit that was shortened is shown whole, which can take as much as the state.
    return Math.min(this.unreadBytes && this.unreadBytes + this.stateBytes, PAGE_BYTES);
  }

  /** Lets it read on, as far as this revision. */
  extendTo({ run, position, journalBytes, snapshot }: Revision): void {
    const { end } = this;
    if (end && this.caughtUp) this.passEnd(end.position);
    // Two revisions count the journal's bytes from the same place if one came from the other, or if both count them all.
    const comparable = snapshot === end?.snapshot || (snapshot.bytes === 0 && !end?.snapshot.bytes);
    this.unreadBytes += comparable ? journalBytes - (end?.journalBytes ?? 0) : Infinity;
    this.end = { position, journalBytes, snapshot };
    this.endSequence = run.sequence;
    this.stateBytes = run.state.bytes;
    if (this.unreadBytes <= PAGE_BYTES) this.pageSize = LARGEST_PAGE;
    else this.pageSize = Math.min(FIRST_PAGE, Math.ceil(PAGE_BYTES / this.stateBytes));
    if (this.caughtUp) this.passEnd(position);
  }

  /** The next events. There is at least one, unless it has caught up. */
  async page(): Promise<Entry[]> {
    let entries: Entry[] = [];
    while (entries.length === 0 && !this.caughtUp) {
      const bodies = await this.readBodies();
      const plan = await this.definitions.byHash(this.namespace, this.hash);
      if (!plan) throw new UnreadableRun(this.runId, new Error("its definition is missing"));
      entries = bodies
        .flatMap((body) => entriesOf(plan, body))
        .filter(({ sequence }) => sequence > this.sequence);
    }
    this.sequence = entries.at(-1)?.sequence ?? this.sequence;
    return entries;
  }

  private passEnd(position: number): void {
    this.next = position + 1;
    this.unreadBytes = 0;
  }

  private async readBodies(): Promise<Body[]> {
    const last = this.end?.position ?? 0;
    const from = this.next ?? (await this.positionOfNext(last));
    const commits = await this.read(from, Math.min(this.pageSize, last + 1 - from));
    const bodies = await this.past.bodiesOf(commits, PAGE_BYTES);
    const { length } = bodies;
    const bytes = commits.slice(0, length).reduce((sum, { body }) => sum + body.length, 0);
    this.next = from + length;
    this.unreadBytes -= bytes;
    const fitting = Math.min((length * PAGE_BYTES) / bytes, WORST_PAGE_BYTES / this.stateBytes);
    this.pageSize = Math.max(1, Math.floor(Math.min(8 * length, LARGEST_PAGE, fitting)));
    return bodies;
  }

  /** By bisection. */
  private async positionOfNext(last: number): Promise<number> {
    let low = 0;
    for (let high = last; low < high;) {
      const middle = Math.ceil((low + high) / 2);
      const [commit] = await this.read(middle, 1);
      if (commit && bodyOf(commit).sequence <= this.sequence) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  private async read(from: number, count: number): Promise<CommitRecord[]> {
    const commits = await this.journal.read(this.runId, from, count);
    if (commits.length < Math.max(1, count))
      throw new UnreadableRun(this.runId, new Error("its journal has a gap"));
    return commits;
  }
}

/** Shows the journal to callers. */
export class History {
  constructor(
    private readonly journal: Journal,
    private readonly runs: Runs,
    private readonly definitions: Definitions,
    private readonly past: Past,
  ) {}

  /** The run as it is now, which must have got as far as this sequence. */
  async revisionAfter(ref: RunRef, sequence: number): Promise<Revision> {
    const revision = await this.runs.readAsOf(ref, sequence);
    if (!revision) throw unknownRun(ref);
    if (revision.run.sequence >= sequence) return revision;
    throw invalid(
      "after_sequence",
      `is beyond the run's last event, which is ${String(revision.run.sequence)}`,
    );
  }

  /** Finds a lease's result, for a cost that has followed it. */
  async appliedAttempt(
    revision: Revision,
    { item, sequence }: LeaseRef,
  ): Promise<AppliedAttempt | undefined> {
    if (sequence < 1 || sequence > revision.run.sequence) return undefined;
    let first: Entry | undefined;
    for (const reader = this.reader(revision, sequence - 1); !reader.caughtUp;) {
      const entries = await reader.page();
      const { event: leased, step } = (first ??= entries[0] as Entry);
      if (leased.type !== "taskLeased" || leased.item !== item) return undefined;
      for (const { event } of entries) {
        const isResult =
          event.type === "taskCompleted" || event.type === "taskFailed" || event.type === "taskReleased";
        if (isResult && event.item === item)
          return {
            leased,
            stepIndex: revision.run.plan.steps.findIndex(({ name }) => name === step),
            charged: event.cost,
          };
      }
    }
    return undefined;
  }

  /** Reads the run's stream from its start, or from after an item. */
  async streamReader(
    ref: RunRef,
    after: StreamPosition | undefined,
  ): Promise<{ reader: StreamReader; revision: Revision }> {
    let revision = await this.runs.read(ref);
    if (revision && after && revision.position < after.commit) revision = await this.runs.prove(ref);
    if (!revision) throw unknownRun(ref);
    if (after && revision.position < after.commit)
      throw invalid("after_position", "is beyond the end of the run's stream");
    return { reader: new StreamReader(this.journal, revision.run.id, after), revision };
  }

  /** Reads the events after a sequence and up to the revision. */
  reader(revision: Revision, afterSequence: number): EventReader {
    return new EventReader(this.journal, this.definitions, this.past, revision, afterSequence);
  }
}
