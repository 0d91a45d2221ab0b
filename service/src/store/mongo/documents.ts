import { deflateRawSync, inflateRawSync } from "node:zlib";
import { Binary, type Document } from "mongodb";
import { addressOf, RUN_ID_LENGTH } from "../../engine/support/ids.js";
import { exceedsBytes } from "../../engine/support/strings.js";
import type { RunFilter } from "../monitor-store.js";
import type { CommitKey, CommitRecord, Header, Registration, RunRecord, StoredRun } from "../store.js";

/** Longer text is compressed, which keeps the largest commit within MongoDB's 16 MiB. */
const PLAIN_TEXT_BYTES = 8 * 1024 * 1024;

export type StoredText = string | Binary;

export function packText(text: string): StoredText {
  return exceedsBytes(text, PLAIN_TEXT_BYTES) ? new Binary(deflateRawSync(text, { level: 1 })) : text;
}

export function unpackText(stored: StoredText): string {
  return typeof stored === "string" ? stored : inflateRawSync(stored.value()).toString();
}

/** An id under a run's, which sorts by the number. */
export function numberedId(runId: string, number: number): string {
  return `${runId}:${String(number).padStart(10, "0")}`;
}

export function commitId({ runId, position }: CommitKey): string {
  return numberedId(runId, position);
}

export function commitKeyOf(id: string): CommitKey {
  return { runId: id.slice(0, RUN_ID_LENGTH), position: Number(id.slice(RUN_ID_LENGTH + 1)) };
}

function labelText(label: readonly [string, string]): string {
  return JSON.stringify(label);
}

export function runsMatching({ namespace, workflowName, labels }: RunFilter): Document {
  return {
    ns: namespace,
    workflow: workflowName,
    labels: labels.length > 0 ? { $all: labels.map(labelText) } : undefined,
  };
}

/** With a null version, of the document that names the default. */
export function workflowId({ namespace, name }: Registration, version: string | null): string {
  return JSON.stringify([namespace, name, version]);
}

interface CommitFields {
  ns: string;
  writer: string;
  serial: number;
  body: StoredText;
}

export interface CommitDocument extends CommitFields {
  _id: string;
}

export interface RunDocument extends CommitFields {
  _id: string;
  id: string;
  position: number;
  priority: number;
  created: number;
  snapshot?: true;
}

// The client leaves undefined fields out, which keeps such documents out of the partial indexes.
function commitFields({ namespace, writer, serial, body }: CommitRecord): CommitFields {
  return { ns: namespace, writer, serial, body: packText(body) };
}

function commitOf({ runId, position }: CommitKey, { ns, writer, serial, body }: CommitFields): CommitRecord {
  return {
    runId,
    position,
    namespace: ns,
    writer,
    serial,
    // Unpacked on use, so that a damaged body fails its own run and not the whole read.
    get body(): string {
      return unpackText(body);
    },
  };
}

export function toCommitDocument(commit: CommitRecord): Document {
  return { _id: commitId(commit), due: commit.reminderMs, ...commitFields(commit) };
}

export function fromCommitDocument(document: CommitDocument): CommitRecord {
  return commitOf(commitKeyOf(document._id), document);
}

export function laneField({ lanes }: Header): readonly string[] | undefined {
  return lanes.length > 0 ? lanes : undefined;
}

export function toRunDocument({ header, first, labels, ...run }: RunRecord): Document {
  return {
    _id: addressOf(header.runId),
    id: header.runId,
    position: header.position,
    status: header.status,
    workflow: run.workflowName,
    priority: run.priority,
    created: run.createdUs,
    labels: labels.length > 0 ? labels.map(labelText) : undefined,
    parent: run.parentId,
    root: run.rootId,
    ...commitFields(first),
    lane: laneField(header),
    due: header.dueMs,
    undoFailed: header.undoFailed === true || undefined,
  };
}

export function fromRunDocument(document: RunDocument): StoredRun {
  const first = commitOf({ runId: document.id, position: 0 }, document);
  return { first, position: document.position, hasSnapshot: document.snapshot === true };
}
