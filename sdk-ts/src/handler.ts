import type { Duration } from "@bufbuild/protobuf/wkt";
import { brand } from "./brand.js";
import { checkInteger, checkKeys, checkName } from "./checks.js";
import { toDuration } from "./duration.js";
import { invalid } from "./errors.js";
import { withOutputSchema, withStateSchema } from "./handler-schemas.js";
import type { HandlerSteps } from "./handler-steps.js";
import { type Checked, checkSchema, type Eventually, type Schema, type Unchecked } from "./schema.js";
import type { Undo } from "./undo.js";

/** One attempt at a task, as its handler sees it. */
export interface Task<Item = unknown> extends HandlerSteps {
  /** The same for every attempt: pass it to other services as their idempotency key. */
  readonly id: string;
  readonly runId: string;
  /** Of the workflow's step that the task belongs to. */
  readonly stepName: string;
  /** Starts at 1. */
  readonly attempt: number;
  /** The item of a for-each. In a compensation it may hold no result, so type that task as an `UndoTask`. */
  readonly item: Item;
  readonly itemIndex: number;
  /** Set in a compensation. */
  readonly undo?: Undo<Item>;
  /** The W3C trace context that the run was dispatched with, if any. */
  readonly traceparent: string | undefined;
  /**
   * Aborts when the lease is lost or revoked, the attempt times out, or the worker stops waiting for it.
   * Throw if you stop early: to return says that the work was done.
   */
  readonly signal: AbortSignal;
  /** Adds to what this attempt, or the step that calls it, really cost. The sum is charged in place of the declared cost. */
  reportCost(costUnits: number): void;
}

/** The task of a compensation. It has a result to undo only once `undo.outcomeKnown` has been checked. */
export interface UndoTask<Result = unknown> extends Omit<Task, "item" | "undo"> {
  readonly undo: Undo<Result>;
}

/** An object to merge into the state, or nothing. */
// eslint-disable-next-line @typescript-eslint/no-invalid-void-type -- a function without a return gives void
export type Output = object | void;

/** Declared once, for both the steps that use it and the workers that serve it. */
export interface Handler<State = never, Out extends Output = Output, Item = never, Name = string> {
  readonly name: Name;
  readonly costUnits: number | undefined;
  readonly run: (state: State, task: Task<Item>) => Out | PromiseLike<Out>;
}

interface Declaration<Name, StateSchema = undefined, OutputSchema = undefined> {
  name: Name;
  costUnits?: number;
  /** Checked before the function is called, which gets what the schema makes of the state. */
  state?: StateSchema;
  /** Checked once the function has returned. What the schema makes of the output is merged into the state. */
  output?: OutputSchema;
}

/** A function that returns what its output's schema takes, or any `Out` if there is none. */
type RunFor<State, T, OutputSchema, Out> = OutputSchema extends Schema
  ? (state: State, task: T) => Eventually<Unchecked<OutputSchema> & { _next_step?: string }>
  : (state: State, task: T) => Eventually<Out>;

type ItemOfTask<T> = T extends { undo: Undo<infer Result> }
  ? Result
  : T extends Task<infer Item>
    ? Item
    : never;

// This form stands first because TypeScript settles a function's return type at the first one that it tries.
/** Declares a handler whose state, output or both are typed by a schema, and checked against it at run time. */
export function handler<
  Name extends string,
  StateSchema extends Schema | undefined = undefined,
  OutputSchema extends Schema | undefined = undefined,
  State = object,
  Out extends Output = void,
  T extends Task | UndoTask = Task,
>(
  declaration: Declaration<Name, StateSchema, OutputSchema> & ({ state: Schema } | { output: Schema }),
  run: RunFor<Checked<StateSchema, State>, T, OutputSchema, Out>,
): Handler<Unchecked<StateSchema, State>, Extract<Checked<OutputSchema, Out>, Output>, ItemOfTask<T>, Name>;
/** Declares a handler. Annotate `state` with the keys that it needs; its output's type is inferred. */
export function handler<Name extends string, State = object, Out extends Output = void, Item = unknown>(
  declaration: Name | Declaration<Name>,
  run: (state: State, task: Task<Item>) => Out | PromiseLike<Out>,
): Handler<State, Out, Item, Name>;
/** Declares a handler for compensations. */
export function handler<Name extends string, State = object, Out extends Output = void, Result = unknown>(
  declaration: Name | Declaration<Name>,
  run: (state: State, task: UndoTask<Result>) => Out | PromiseLike<Out>,
): Handler<State, Out, Result, Name>;
export function handler(
  declaration: string | Declaration<string, Schema | undefined, Schema | undefined>,
  run: (state: never, task: never) => unknown,
): Handler {
  const options = typeof declaration === "string" ? { name: declaration } : declaration;
  checkKeys("a handler", options, ["name", "costUnits", "state", "output"]);
  const { name, costUnits } = options;
  checkName("a handler's name", name);
  if (costUnits === 0) throw invalid(`handler "${name}" cannot cost 0; set costUnits: 0 on its step`);
  if (costUnits !== undefined) checkInteger("a handler's costUnits", costUnits, 1, 1e12);
  if (typeof run !== "function") throw invalid(`handler "${name}" needs a function`);
  const state = checkSchema(`the state of handler "${name}"`, options.state);
  const output = checkSchema(`the output of handler "${name}"`, options.output);
  let checked = run as (state: unknown, task: unknown) => unknown;
  if (output) checked = withOutputSchema(checked, output, name);
  if (state) checked = withStateSchema(checked, state, name);
  return Object.freeze({ name, costUnits, run: checked as Handler["run"] });
}

/** Thrown by a handler to hand its task back for later, without using up an attempt. */
export class ReleaseTask extends Error {
  static {
    brand(this, "ReleaseTask");
  }

  override name = "ReleaseTask";
  readonly after: Duration;

  constructor({ afterMs = 0 }: { afterMs?: number } = {}) {
    super(`the task was released for ${afterMs} ms`);
    this.after = toDuration("afterMs", afterMs);
  }
}
