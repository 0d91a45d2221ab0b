import type { AppliedAttempt } from "../engine/commands/report-cost.js";
import type { LeaseRef } from "../engine/commands/report.js";
import { invalid, Refusal } from "../engine/errors.js";
import { isPublic, type PublicEvent } from "../engine/events.js";
import type { Run } from "../engine/run.js";
import type { CommitRecord } from "../store/store.js";
import type { Follower } from "./followers.js";
import type { Head } from "./head.js";
import { type RunRef, unknownRun } from "./jobs.js";
import { bodyOf, type Journal, UnreadableRun } from "./journal.js";
import { nextPageSize } from "./pages.js";
import type { Runs } from "./runs.js";

const HEARTBEAT_MS = 15_000;
/** Thousands of watchers may each hold a page, so theirs count for more than they weigh. */
const PAGE_WEIGHT = 16;

export interface Entry {
  readonly sequence: number;
  readonly timeMs: number;
  /** The name of the step that the run was at, or that a late event's attempt belongs to. */
  readonly step: string;
  readonly event: PublicEvent;
}

/** With `run`, the stream has caught up. With neither, it is a heartbeat. */
export interface Update {
  readonly entries: readonly Entry[];
  readonly run?: Run;
}

function entriesOf(run: Run, commit: CommitRecord): Entry[] {
  const [before, firstStep, timeMs, , events] = bodyOf(commit);
  let stepIndex = firstStep;
  return events.filter(isPublic).map((event, offset) => {
    if (event.type === "stepStarted" || event.type === "undoStarted") stepIndex = event.index;
    // A run that has undone its steps ends at the step where it stopped.
    if (event.type === "runFailed" || event.type === "runCancelled") stepIndex = event.stoppedAt ?? stepIndex;
    const index = "stepIndex" in event ? event.stepIndex : stepIndex;
    const step = event.type === "runDispatched" ? "" : (run.plan.steps[index]?.name ?? "");
    return { sequence: before + offset + 1, timeMs, step, event };
  });
}

/** Shows the journal to watchers. A watcher pulls, so a slow one holds no more than a page. */
export class History {
  constructor(
    private readonly journal: Journal,
    private readonly runs: Runs,
  ) {}

  /** The run as it is now, which must have got as far as this sequence. */
  async headAfter(ref: RunRef, sequence: number): Promise<Head> {
    let head = await this.runs.read(ref);
    if (head && head.run.sequence < sequence) head = await this.runs.read(ref, "proof");
    if (!head) throw unknownRun(ref);
    if (head.run.sequence >= sequence) return head;
    throw invalid("after_sequence", `is beyond the run's last event, which is ${String(head.run.sequence)}`);
  }

  /** The events after a sequence and up to the head, in pages that are never empty. */
  async *pages(head: Head, afterSequence: number, from?: number): AsyncGenerator<Entry[]> {
    const { run } = head;
    for (
      let position = from ?? (await this.positionAfter(head, afterSequence)), size = 8;
      position <= head.position;
    ) {
      const commits = await this.read(run, position, Math.min(size, head.position + 1 - position));
      const entries = commits
        .flatMap((commit) => entriesOf(run, commit))
        .filter(({ sequence }) => sequence > afterSequence);
      position += commits.length;
      size = nextPageSize(size, PAGE_WEIGHT * commits.reduce((sum, { body }) => sum + body.length, 0));
      if (entries.length > 0) yield entries;
    }
  }

  /** What an attempt was charged with its result. Undefined if this is no lease of the run's, or has had none. */
  async appliedAttempt(head: Head, { item, sequence }: LeaseRef): Promise<AppliedAttempt | undefined> {
    if (sequence < 1 || sequence > head.run.sequence) return undefined;
    let first: Entry | undefined;
    for await (const entries of this.pages(head, sequence - 1)) {
      const { event: leased, step } = (first ??= entries[0] as Entry);
      if (leased.type !== "taskLeased" || leased.item !== item) return undefined;
      for (const { event } of entries) {
        const isResult =
          event.type === "taskCompleted" || event.type === "taskFailed" || event.type === "taskReleased";
        if (isResult && event.item === item)
          return {
            leased,
            stepIndex: head.run.plan.steps.findIndex(({ name }) => name === step),
            charged: event.cost,
          };
      }
    }
    return undefined;
  }

  async *watch(ref: RunRef, afterSequence: number, follower: Follower): AsyncGenerator<Update> {
    let head = await this.headAfter(ref, afterSequence);
    for (let from: number | undefined; ;) {
      const { run } = head;
      let last: Entry[] = [];
      for await (const entries of this.pages(head, afterSequence, from)) {
        if (entries.at(-1)?.sequence === run.sequence) last = entries;
        else yield { entries };
      }
      yield { entries: last, run };
      if (run.end) return;
      from = head.position + 1;
      for (;;) {
        head = await follower.until(head, (next) => next.run.sequence > run.sequence, HEARTBEAT_MS);
        if (follower.interrupted)
          throw new Refusal("unavailable", "this replica is shutting down; watch again");
        if (head.run.sequence > run.sequence) break;
        yield { entries: [] };
      }
    }
  }

  /** The position of the commit that holds the next event, by bisection. */
  private async positionAfter({ run, position }: Head, sequence: number): Promise<number> {
    if (sequence === 0) return 0;
    if (sequence === run.sequence) return position + 1;
    let low = 0;
    for (let high = position; low < high;) {
      const middle = Math.ceil((low + high) / 2);
      const [commit] = await this.read(run, middle, 1);
      if (commit && bodyOf(commit)[0] <= sequence) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  private async read(run: Run, from: number, count: number): Promise<CommitRecord[]> {
    const commits = await this.journal.read(run.id, from, count);
    if (commits.length < count) throw new UnreadableRun(run.id, new Error("its journal has a gap"));
    return commits;
  }
}
