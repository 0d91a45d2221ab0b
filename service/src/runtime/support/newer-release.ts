// During a rolling upgrade a replica can meet what a newer release has stored. That is no damage: another replica can
// read it, so callers are told to try again, and no worker hears that its lease is gone.
import { fromJsonString } from "@bufbuild/protobuf";
import { type Workflow, WorkflowSchema } from "@weir/sdk/proto";
import { EVENT_TYPES } from "../../engine/entity.js";
import { quote, Refusal } from "../../engine/support/errors.js";
import type { Snapshot } from "../../store/store.js";

const BODY_FIELDS = 5;

export class FromNewerRelease extends Refusal {
  constructor(what: string) {
    super("unavailable", `${what}, which a newer release of Weir must have stored; try another replica`);
  }
}

/** Throws if a commit's body is well formed and yet says something that this release does not know. */
export function checkBody(runId: string, body: readonly unknown[]): void {
  const [, , , rests, events] = body;
  if (!Array.isArray(events)) return;
  if (body.length > BODY_FIELDS || (typeof rests === "string" && rests !== "deleted"))
    throw new FromNewerRelease(`run ${runId} has a kind of commit that this replica does not know`);
  for (const { type } of events as { type: unknown }[]) {
    if (typeof type === "string" && !EVENT_TYPES.has(type))
      throw new FromNewerRelease(`run ${runId} has an event of the unknown type ${quote(type)}`);
  }
}

/** Types of event are only ever added. A snapshot by a release that knows more may hide one that this release does not. */
export function isNewerSnapshot({ eventTypes = 0 }: Snapshot): boolean {
  return eventTypes > EVENT_TYPES.size;
}

export function parseDefinition(hash: string, json: string): Workflow {
  try {
    return fromJsonString(WorkflowSchema, json);
  } catch {
    // A damaged one fails here too.
    fromJsonString(WorkflowSchema, json, { ignoreUnknownFields: true });
    throw new FromNewerRelease(
      `the definition ${hash} has a field or a value that this replica does not know`,
    );
  }
}
