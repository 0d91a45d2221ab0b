import type { Appliers } from "./applier.js";
import { type Event, isPublic } from "./events.js";
import { familyAppliers } from "./family.js";
import { inboxAppliers } from "./inbox.js";
import { lateAppliers } from "./late-events.js";
import { lifeAppliers } from "./life-events.js";
import { outputAppliers } from "./output.js";
import { membershipAppliers } from "./permits.js";
import { dependencyAppliers } from "./progress/dependencies.js";
import { handlerAppliers } from "./progress/handler-events.js";
import { startAppliers } from "./progress/start.js";
import { timerAppliers } from "./progress/timers.js";
import { workAppliers } from "./progress/work-events.js";
import type { Draft, Run } from "./run.js";
import { undoAppliers } from "./undo-events.js";

const APPLIERS: Appliers<Event> = {
  ...lifeAppliers,
  ...workAppliers,
  ...handlerAppliers,
  ...outputAppliers,
  ...lateAppliers,
  ...undoAppliers,
  ...startAppliers,
  ...dependencyAppliers,
  ...timerAppliers,
  ...familyAppliers,
  ...inboxAppliers,
  ...membershipAppliers,
};

export const RUN_EVENT_TYPES = Object.keys(APPLIERS);

/** Folds one event into a run. */
export function apply(run: Run, event: Event, timeMs: number): Run {
  const draft: Draft = { ...run };
  if (isPublic(event)) draft.sequence++;
  (APPLIERS[event.type] as (run: Draft, event: Event, timeMs: number) => void)(draft, event, timeMs);
  return draft;
}
