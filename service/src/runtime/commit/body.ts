import type { StoredEvent } from "../../engine/entity.js";
import type { CommitRecord } from "../../store/store.js";
import { checkBody } from "../support/newer-release.js";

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

export function bodyText({ sequence, stepIndex, timeMs, rests, events }: Body): string {
  return JSON.stringify([sequence, stepIndex, timeMs, rests, events] satisfies StoredBody);
}

export function bodyOf(commit: CommitRecord): Body {
  const stored = JSON.parse(commit.body) as StoredBody;
  checkBody(commit.runId, stored);
  const [sequence, stepIndex, timeMs, rests, events] = stored;
  return { sequence, stepIndex, timeMs, rests, events };
}
