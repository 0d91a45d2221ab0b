import { LeaseRef } from "../model/attempts.js";
import { aboveCeiling, exceeded } from "../model/budget.js";
import { Decision } from "../model/decision.js";
import { type Artifact, artifactBytesWith } from "../model/output.js";
import { liveLease } from "../model/progress/work.js";
import type { Run } from "../model/run.js";
import { CEILINGS } from "../support/ceilings.js";
import { Refusal } from "../support/errors.js";
import { requireOpen } from "./control.js";

/** The artifact's bytes are in their file. */
export interface WriteArtifact {
  readonly kind: "writeArtifact";
  readonly artifact: Artifact;
  /** Set if a handler writes it. */
  readonly lease?: LeaseRef | undefined;
}

export function requireLease(run: Run, lease: LeaseRef | undefined): void {
  if (lease && !liveLease(run.progress.work, lease.item, lease.sequence))
    throw new Refusal("precondition", "the task's lease was lost or revoked");
}

/** Throws unless the run would take an artifact of this size now. */
export function checkArtifact(run: Run, name: string, bytes: number, lease: LeaseRef | undefined): void {
  requireLease(run, lease);
  if (!lease) requireOpen(run, "takes no more artifacts");
  const { artifacts } = run.output;
  const failure =
    aboveCeiling("a run's artifacts", CEILINGS.artifacts, artifacts.size + (artifacts.has(name) ? 0 : 1)) ??
    aboveCeiling("the bytes of one artifact", CEILINGS.artifactBytes, bytes) ??
    exceeded(run.budget, "maxArtifactBytes", artifactBytesWith(run, name, bytes));
  if (failure)
    throw new Refusal("precondition", `the artifact was not stored: ${failure.message}`, failure.breach);
}

/** Answers with the file that is no longer needed, if there is one. */
export function writeArtifact(decision: Decision, { artifact, lease }: WriteArtifact): string | undefined {
  checkArtifact(decision.run, artifact.name, artifact.bytes, lease);
  const replaced = decision.run.output.artifacts.get(artifact.name)?.fileId;
  decision.emit({ type: "artifactWritten", artifact });
  return replaced;
}
