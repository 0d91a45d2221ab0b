// What a run gives out besides its state. The chunks of its stream are only in its journal, and its artifacts' bytes in
// files.

import { Tree, treeOf } from "../support/tree.js";
import { Appliers } from "./applier.js";
import { recordOf, handlersOf, setHandlers, setRecord, stepId } from "./progress/handlers.js";
import { afterWrite } from "./progress/outer-chunks.js";
import type { Run } from "./run.js";

export interface Artifact {
  readonly name: string;
  readonly fileId: string;
  readonly bytes: number;
  readonly contentType: string;
  readonly sha256: string;
}

export interface Output {
  readonly streamBytes: number;
  /** The last number given to a part of the stream. */
  readonly parts: number;
  /** Counts the events that a reader of the stream must hear of. */
  readonly streamEvents: number;
  readonly retracted: Tree<number, true>;
  readonly artifacts: Tree<string, Artifact & { readonly timeMs: number }>;
  readonly artifactBytes: number;
}

export const NO_OUTPUT: Output = {
  streamBytes: 0,
  parts: 0,
  streamEvents: 0,
  retracted: treeOf(),
  artifacts: treeOf(),
  artifactBytes: 0,
};

/** Chunks that one step, or with an empty key the handler itself, wrote in a row. */
export interface ChunkGroup {
  readonly key: string;
  readonly part: number;
  readonly chunks: readonly string[];
}

export type OutputEvent =
  | {
      type: "chunksWritten";
      note: true;
      item: number;
      groups: readonly ChunkGroup[];
      bytes: number;
      /** How many the attempt has now written. */
      chunks: number;
      /** Marks what it wrote only because it is a replay, and what `groups` therefore lacks. */
      repeated?: string | undefined;
    }
  | { type: "chunksRetracted"; note: true; ids: readonly string[]; parts: readonly number[] }
  | { type: "artifactWritten"; artifact: Artifact };

export const outputAppliers: Appliers<OutputEvent> = {
  chunksWritten(run, { item, groups, bytes, chunks, repeated = "" }) {
    const { streamBytes, streamEvents } = run.output;
    let { parts } = run.output;
    const added = groups.flatMap((group) => (group.key ? [] : group.chunks));
    setRecord(run, item, { chunks, outer: afterWrite(recordOf(run, item).outer, added, repeated) });
    for (const { key, part } of groups) {
      if (part <= parts) continue;
      parts = part;
      setHandlers(run, { parts: handlersOf(run).parts.with(stepId(item, key), part, true) });
    }
    run.output = { ...run.output, parts, streamBytes: streamBytes + bytes, streamEvents: streamEvents + 1 };
  },
  chunksRetracted(run, { ids, parts }) {
    const retracted = run.output.retracted.clone();
    for (const part of parts) retracted.set(part, true);
    setHandlers(run, { parts: handlersOf(run).parts.withoutKeys([...ids]) });
    run.output = { ...run.output, retracted, streamEvents: run.output.streamEvents + 1 };
  },
  artifactWritten(run, { artifact }, timeMs) {
    const artifacts = run.output.artifacts.with(artifact.name, { ...artifact, timeMs }, true);
    run.output = {
      ...run.output,
      artifacts,
      artifactBytes: artifactBytesWith(run, artifact.name, artifact.bytes),
    };
  },
};

/** What the run's artifacts would take if the one of this name took so much. */
export function artifactBytesWith({ output }: Run, name: string, bytes: number): number {
  return output.artifactBytes + bytes - (output.artifacts.get(name)?.bytes ?? 0);
}
