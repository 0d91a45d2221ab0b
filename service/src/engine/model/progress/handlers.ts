import { NO_OUTER_CHUNKS, type OuterChunks } from "./outer-chunks.js";
// A handler may store steps as it goes, so that a later attempt need not repeat them, and may wait. This is what the
// handlers of one visit have stored and are waiting for.

import { GateKind, RunStatus, WaitType } from "@weir/sdk/proto";
import { Tree, treeOf } from "../../support/tree.js";
import { TaskPlan } from "../plan.js";
import { Quorum } from "../quorum.js";
import { Draft, type Failure, Pin, type Run } from "../run.js";
import { DependencyWait } from "./dependencies.js";
import { setProgress } from "./progress.js";
import { Attempt, timeKey } from "./work.js";

export interface StepError {
  readonly type: string;
  readonly message: string;
  readonly permanent: boolean;
}

/** An output is any JSON value, or empty. A failure is the service's own verdict. */
export type StepOutcome =
  | { readonly output: string; readonly error?: undefined; readonly failure?: undefined }
  | { readonly output?: undefined; readonly error: StepError; readonly failure?: undefined }
  | { readonly output?: undefined; readonly error?: undefined; readonly failure: Failure };

export interface StepRef {
  readonly item: number;
  readonly key: string;
}

export interface StoredStep {
  readonly sequence: number;
  readonly outcome: StepOutcome;
  readonly bytes: number;
}

/** A step that must have room under every limit before its function is called. */
export interface Want extends StepRef {
  /** The sequence of the lease that asks. */
  readonly lease: number;
  readonly cost: number;
  /** The ledger of its group. */
  readonly ledger?: string | undefined;
  /** That group has a limit. */
  readonly limited?: true | undefined;
}

/** A run for a handler to start. */
export interface Child {
  readonly hash: string;
  readonly input: string;
  readonly traits: Pick<Pin, "maxStateBytes" | "starts">;
}

export type WaitOrder =
  | { readonly kind: "sleep"; readonly backoff?: true }
  | { readonly kind: "signal"; readonly name: string }
  | { readonly kind: "ask"; readonly name: string; readonly gateKind: GateKind; readonly prompt: string }
  | { readonly kind: "child"; readonly child: Child }
  | {
      readonly kind: "runs";
      readonly ids: readonly string[];
      readonly quorum: Quorum;
      readonly byKey: boolean;
    };

export interface HandlerWait extends StepRef {
  /** Of its handlerWaitOpened event. It is also the epoch of its wait for runs. */
  readonly sequence: number;
  readonly order: WaitOrder;
  /** When a sleep ends, or any other wait times out. */
  readonly untilMs: number | undefined;
  readonly childId?: string;
  readonly bytes: number;
}

/** What is known of one task, over all its attempts. */
export interface TaskRecord {
  /** Its steps have cost something, and are charged in place of its declared cost. */
  readonly stepwise?: true | undefined;
  /** How many chunks its current attempt has written. */
  readonly chunks: number;
  readonly outer: OuterChunks;
  /** Set while its handler is suspended: the attempt that it goes on with. */
  readonly suspended?: Attempt | undefined;
}

export interface Handlers {
  /** This and the next three are by `stepId`. */
  readonly stored: Tree<string, StoredStep>;
  readonly wants: Tree<string, Want>;
  readonly waits: Tree<string, HandlerWait>;
  /** The parts of the stream that will be retracted if their writers run again. The key is empty outside any step. */
  readonly parts: Tree<string, number>;
  /** The ids of the waits, by `placesOf`. */
  readonly places: Tree<string, string>;
  /** By epoch. */
  readonly runWaits: Tree<number, DependencyWait>;
  readonly tasks: Tree<number, TaskRecord>;
  /** The items whose handlers were last heard of as they began to wait, or are suspended. */
  readonly waiting: Tree<number, true>;
  readonly suspendedCount: number;
  /** Of the stored steps and the waits. */
  readonly bytes: number;
  /** Nothing but the end of other runs can let the run go on. */
  readonly blocked: boolean;
}

export const NO_RECORD: TaskRecord = { chunks: 0, outer: NO_OUTER_CHUNKS };

export const NO_HANDLERS: Handlers = {
  stored: treeOf(),
  wants: treeOf(),
  waits: treeOf(),
  parts: treeOf(),
  places: treeOf(),
  runWaits: treeOf(),
  tasks: treeOf(),
  waiting: treeOf(),
  suspendedCount: 0,
  bytes: 0,
  blocked: false,
};

export function handlersOf(run: Run): Handlers {
  return run.progress.handlers ?? NO_HANDLERS;
}

export function recordOf(run: Run, item: number): TaskRecord {
  return handlersOf(run).tasks.get(item) ?? NO_RECORD;
}

export function setHandlers(run: Draft, parts: Partial<Handlers>): void {
  setProgress(run, { handlers: { ...handlersOf(run), ...parts } });
}

export function setRecord(run: Draft, item: number, parts: Partial<TaskRecord>): void {
  setHandlers(run, { tasks: handlersOf(run).tasks.with(item, { ...recordOf(run, item), ...parts }, true) });
}

/** Sorts by the number, which is an item or a lease's sequence. */
export function stepId(number: number, key: string): string {
  return `${String(number).padStart(12, "0")}:${key}`;
}

export function keyIn(id: string): string {
  return id.slice(stepId(0, "").length);
}

/** The entries whose keys begin like this, from a key on. */
export function* entriesUnder<V>(
  tree: Tree<string, V>,
  prefix: string,
  from = prefix,
): Generator<[string, V]> {
  if (tree.size === 0) return;
  for (const [key, value] of tree.entries(from)) {
    if (!key.startsWith(prefix)) return;
    yield [key, value];
  }
}

export function entriesOfItem<V>(tree: Tree<string, V>, item: number): [string, V][] {
  return [...entriesUnder(tree, stepId(item, ""))];
}

/** The first letters of places. They sort in the order in which a status prefers to show a wait. */
export const PLACE = { gate: "a", childToStart: "b", runs: "c", signal: "d", time: "e" } as const;

export function signalPlace(name: string): string {
  return `${PLACE.signal}${JSON.stringify(name)}`;
}

/** Where a wait stands in line for each thing that can end it. */
export function placesOf({ order, sequence, untilMs, childId }: HandlerWait): string[] {
  const number = stepId(sequence, "");
  const places = untilMs === undefined ? [] : [PLACE.time + timeKey(untilMs, 0) + number];
  if (order.kind === "ask") places.push(PLACE.gate + number);
  else if (order.kind === "signal") places.push(signalPlace(order.name) + number);
  else if (order.kind === "child" && !childId) places.push(PLACE.childToStart + number);
  else if (order.kind !== "sleep") places.push(PLACE.runs + number);
  return places;
}

/** The wait that is first among those whose places begin like this. */
export function firstWaitAt({ places, waits }: Handlers, prefix: string): HandlerWait | undefined {
  const [first] = entriesUnder(places, prefix);
  return first && waits.get(first[1]);
}

/** The wait that the run's status shows: a gate, or any other once no task has anything else to do. */
export function shownWaitOf(run: Run): HandlerWait | undefined {
  const { work, handlers } = run.progress;
  if (!work || !handlers?.waits.size) return undefined;
  const isIdle =
    (work.retries.size === 0 || isFull(run)) &&
    handlers.waiting.size >= work.leases.size + handlers.suspendedCount;
  return firstWaitAt(handlers, isIdle ? "" : PLACE.gate);
}

export const WAIT_KINDS = {
  sleep: { type: WaitType.DELAY, status: RunStatus.DELAYED },
  signal: { type: WaitType.SIGNAL, status: RunStatus.WAITING_FOR_SIGNAL },
  ask: { type: WaitType.GATE, status: RunStatus.WAITING_FOR_SIGNAL },
  child: { type: WaitType.WORKFLOW, status: RunStatus.WAITING_FOR_WORKFLOWS },
  runs: { type: WaitType.WORKFLOW, status: RunStatus.WAITING_FOR_WORKFLOWS },
} as const;

export function suspendedItems({ tasks, suspendedCount }: Handlers): number[] {
  return suspendedCount === 0
    ? []
    : tasks.toArray().flatMap(([item, { suspended }]) => (suspended ? [item] : []));
}

/** How many more of the step's tasks may be in flight. One whose handler is suspended still is. */
export function roomUnder({ progress: { work, handlers } }: Run, { maxConcurrency }: TaskPlan): number {
  return maxConcurrency - (work?.leases.size ?? 0) - (handlers?.suspendedCount ?? 0);
}

/** No further task of the step can be leased, not even one that is to be tried again. */
export function isFull(run: Run): boolean {
  const task = run.plan.steps[run.stepIndex]?.task;
  return task !== undefined && roomUnder(run, task) <= 0;
}
