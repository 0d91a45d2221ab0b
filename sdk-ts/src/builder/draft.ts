import type { MessageInitShape } from "@bufbuild/protobuf";
import { checkInteger, checkKeys, ifSet } from "../checks.js";
import { toDuration } from "../duration.js";
import { invalid } from "../errors.js";
import type { Handler } from "../handler.js";
import * as pb from "../proto.js";
import type { Schema } from "../schema.js";

/** A handler, and the queue of its step. Empty means the workflow's. */
export interface HandlerUse {
  handler: Handler;
  queue: string;
}

/** What can be registered, dispatched, started by another workflow, or served by a worker. */
export interface Definition<Input = never, State = unknown> {
  /** The message that the service receives. Do not change it. */
  readonly definition: pb.Workflow;
  /** Its handlers and its children's, each with the name of its queue. */
  readonly handlers: readonly HandlerUse[];
  /** Checks the input of a dispatch. */
  readonly inputSchema?: Schema;
  /** Carries the types, and is never set. */
  readonly types?: (input: Input) => State;
}

/** A registered workflow. Without a version, its default one. */
export type WorkflowRef = string | { name: string; version?: string };

type StepInit = MessageInitShape<typeof pb.StepSchema>;

/** What each kind of step gives the builder. */
export interface StepDraft {
  kind: StepInit["kind"];
  /** The fields that a step of any kind may have, but its name. */
  fields?: Pick<StepInit, "when" | "timeout" | "onTimeout" | "compensation">;
  name?: string;
  /** Becomes the name if no other step wants it. */
  defaultName?: string;
  /** The state's type was derived from the name, so the step cannot go without one. */
  needsName?: boolean;
  handlers?: readonly HandlerUse[];
}

export interface StepOptions {
  /** Unique within the workflow. */
  name?: string;
  /** A CEL condition over `state`. If it is false, the step is skipped. */
  when?: string;
}

export interface TimeoutOptions extends StepOptions {
  /** How long the step may wait. */
  timeoutMs?: number;
  /** The step to go to on timeout; "_end" completes the run. Without it, the run fails. */
  onTimeout?: string;
}

export interface WaitOptions<Key extends string> extends TimeoutOptions {
  /** Where the result goes. Without it, the result is merged into the state. */
  resultKey?: Key;
}

export interface ModeOptions {
  /** How many members must succeed: all, unless this or `quorum` is set. */
  mode?: "all" | "any" | "quorum";
  /** Implies the mode "quorum". */
  quorum?: number;
}

export interface RetryPolicy {
  /** Counts the first attempt. */
  maxAttempts?: number;
  initialBackoffMs?: number;
  maxBackoffMs?: number;
}

const MODES = new Map([
  ["all", pb.WaitMode.ALL],
  ["any", pb.WaitMode.ANY],
  ["quorum", pb.WaitMode.QUORUM],
]);

export const TIMEOUT_KEYS = ["timeoutMs", "onTimeout"] as const;

/** Refuses any option but these and those that every step takes. */
export function checkStep<T extends StepOptions>(what: string, options: T, own: readonly (keyof T)[]): void {
  checkKeys<T & { compensation?: unknown }>(what, options, ["name", "when", "compensation", ...own]);
}

/** The part that all steps that wait share. */
export function draftWait({ name, timeoutMs, onTimeout }: TimeoutOptions): Omit<StepDraft, "kind"> {
  if (onTimeout && timeoutMs === undefined) throw invalid("onTimeout needs a timeoutMs");
  return { name, fields: { timeout: ifSet(timeoutMs, (ms) => toDuration("timeoutMs", ms)), onTimeout } };
}

export function encodeCount(what: string, count: number | undefined, min: number): number | undefined {
  return ifSet(count, (value) => checkInteger(what, value, min, 2 ** 31 - 1));
}

export function encodeMode(options: ModeOptions): { mode?: pb.WaitMode; quorum?: number } {
  const quorum = encodeCount("quorum", options.quorum, 1);
  const mode = options.mode ?? ifSet(quorum, () => "quorum");
  if (mode === undefined) return {};
  if (!MODES.has(mode)) throw invalid(`mode must be "all", "any" or "quorum", not "${mode}"`);
  if ((mode === "quorum") !== (quorum !== undefined)) {
    throw invalid(quorum ? `mode "${mode}" takes no quorum` : 'mode "quorum" needs a quorum');
  }
  return { mode: MODES.get(mode), quorum };
}

export function encodeRetry(policy: RetryPolicy): MessageInitShape<typeof pb.RetryPolicySchema> {
  checkKeys("a retry policy", policy, ["maxAttempts", "initialBackoffMs", "maxBackoffMs"]);
  return {
    maxAttempts: encodeCount("maxAttempts", policy.maxAttempts, 1),
    initialBackoff: ifSet(policy.initialBackoffMs, (ms) => toDuration("initialBackoffMs", ms)),
    maxBackoff: ifSet(policy.maxBackoffMs, (ms) => toDuration("maxBackoffMs", ms)),
  };
}

export function isDefinition(target: Definition | WorkflowRef): target is Definition {
  return typeof target === "object" && target !== null && "definition" in target;
}

/** A child workflow, inline or by reference. */
export function draftChild(child: Definition | WorkflowRef): {
  target: MessageInitShape<typeof pb.RunWorkflowSchema>["target"];
  handlers: readonly HandlerUse[];
} {
  return isDefinition(child)
    ? { target: { case: "definition", value: child.definition }, handlers: child.handlers }
    : { target: { case: "workflow", value: encodeRef(child) }, handlers: [] };
}

export function encodeRef(ref: WorkflowRef): { name: string; version?: string } {
  if (typeof ref === "string") return { name: ref };
  checkKeys("a reference to a workflow", ref, ["name", "version"]);
  return { name: ref.name, version: ref.version };
}
