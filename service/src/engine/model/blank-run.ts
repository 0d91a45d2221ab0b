import { State } from "../json/state.js";
import { treeOf } from "../support/tree.js";
import { NO_ATTEMPTS } from "./attempts.js";
import { NO_FAMILY } from "./family.js";
import { EMPTY_INBOX } from "./inbox.js";
import { NO_OUTPUT } from "./output.js";
import type { Membership } from "./permits.js";
import type { Plan } from "./plan.js";
import { NO_PROGRESS } from "./progress/progress.js";
import type { Loop, Origin, Run, Usage } from "./run.js";
import { NO_UNDO } from "./undo.js";

// All runs share these first values, so a part that a run never uses takes no memory.
const NO_USAGE: Usage = { transitions: 0, costUnits: 0, startedRuns: 0 };
const NO_LOOPS: readonly Loop[] = [];
const NO_KEYS = treeOf<string, number>();
const NO_MEMBERSHIPS = treeOf<string, Membership>();

/** A run before its first event. */
export function blankRun(id: string, plan: Plan, origin: Origin): Run {
  return {
    kind: "run",
    id,
    plan,
    origin,
    sequence: 0,
    newsSequence: 0,
    serial: 0,
    state: State.EMPTY,
    budget: {},
    usage: NO_USAGE,
    end: undefined,
    paused: false,
    yielded: false,
    deadlineMs: undefined,
    stepIndex: 0,
    visit: 0,
    progress: NO_PROGRESS,
    loops: NO_LOOPS,
    storedBy: NO_KEYS,
    inbox: EMPTY_INBOX,
    family: NO_FAMILY,
    attempts: NO_ATTEMPTS,
    undo: NO_UNDO,
    output: NO_OUTPUT,
    memberships: NO_MEMBERSHIPS,
  };
}
