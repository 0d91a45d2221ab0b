import type { StoredEvent } from "../../engine/entity.js";
import type { State } from "../../engine/json/state.js";
import type { CommitRecord } from "../../store/store.js";
import { checkBody } from "../support/newer-release.js";
import { lengthen, objectLength, shorten } from "./shortening.js";

/** What a commit holds. It says where the run stood before, so that it can be shown on its own. */
export interface Body {
  readonly sequence: number;
  readonly stepIndex: number;
  readonly timeMs: number;
  readonly rests: boolean | "deleted";
  readonly events: readonly StoredEvent[];
}

type StoredBody = [
  sequence: number,
  stepIndex: number,
  timeMs: number,
  rests: Body["rests"],
  events: Body["events"],
];

/** `before` is the run's state before the commit. A first commit and a ledger's have none. */
export function bodyText({ sequence, stepIndex, timeMs, rests, events }: Body, before?: State): string {
  const stored = before ? events.map((event) => shorten(event, before)) : events;
  return JSON.stringify([sequence, stepIndex, timeMs, rests, stored] satisfies StoredBody);
}

/** Without the state before the commit, events that were shortened stay so. */
export function bodyOf(commit: CommitRecord, before?: State): Body {
  const stored = JSON.parse(commit.body) as StoredBody;
  checkBody(commit.runId, stored);
  const [sequence, stepIndex, timeMs, rests, events] = stored;
  return {
    sequence,
    stepIndex,
    timeMs,
    rests,
    events: before ? events.map((event) => lengthen(event, before)) : events,
  };
}

/** What reading and replaying a commit costs besides its text, in bytes of text. */
const COMMIT_OVERHEAD_BYTES = 300;
/** Text that is taken from the state is this many times quicker to replay than text that must be read. */
const SHARED_TEXT_DISCOUNT = 16;

export function replayBytes(body: string, events: readonly StoredEvent[]): number {
  const shared = events.reduce((sum, event) => sum + objectLength(event), -body.length);
  return COMMIT_OVERHEAD_BYTES + body.length + Math.max(0, shared) / SHARED_TEXT_DISCOUNT;
}
