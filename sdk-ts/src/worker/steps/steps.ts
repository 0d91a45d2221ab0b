import { checkCost } from "../../checks.js";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { AsyncLocalStorage } from "node:async_hooks";
import { isError, messageOf } from "../../describe-error.js";
import { BudgetExceededError, invalid, PermanentError, WeirError } from "../../errors.js";
import type { HandlerStepOptions } from "../../handler-steps.js";
import { ReleaseTask } from "../../handler.js";
import { stringifyJson } from "../../json.js";
import * as pb from "../../proto.js";
import type { Eventually } from "../../schema.js";
import { Connection } from "../../transport/connection.js";
import { encode, MAX_BATCH_BYTES } from "../../transport/messages.js";
import { Attempt } from "../attempt.js";
import { MAX_MESSAGE_LENGTH, type Outcome, RELEASED, suspended, unsendable } from "../outcome.js";
import type { StepCall } from "../step-calls.js";
import { Chunks } from "./chunks.js";
import { Failures } from "./failures.js";
import { Keys } from "./keys.js";
import { type OpenStep, OpenSteps } from "./open-steps.js";

const MAX_RESULT_BYTES = 3 * 1024 * 1024;
/** A write waits for those of other attempts as the end of a step that took this long would. */
const CHUNK_GATHER_MS = 500;
/** A cost waits this long for its step's end. Sent ahead, it could fail the run before the result that it paid for is stored. */
const WITHHOLD_COST_MS = 100;

/** What the steps of an attempt need of their worker. */
export interface StepsHost {
  readonly connection: Connection;
  call(attempt: Attempt, call: StepCall, bytes: number, tookMs: number): Promise<pb.StepReply>;
  /** The attempt's cost has grown. */
  cost(attempt: Attempt): void;
  /** The lease is gone. */
  stale(attempt: Attempt): void;
  end(attempt: Attempt, outcome: Outcome): void;
  crowded(): boolean;
  draining(): boolean;
}

export type Start = Required<Pick<HandlerStepOptions, "costUnits" | "limitGroup" | "limitGroupValue">>;
/** A step's function. What it calls through `inside` counts as the step's, wherever that is called from. */
export type Work = (inside: (call: () => void) => void) => unknown;
export type WaitInit = MessageInitShape<typeof pb.StepWaitSchema>;

/** How a step ended, and what its function threw if that was just now. */
export interface Ended {
  readonly stored: pb.StoredStep;
  readonly cause?: unknown;
}

/** A step whose function is running. */
interface Scope {
  readonly steps: Steps;
  readonly step: OpenStep;
  readonly keys: Keys;
  /** It or a step around it holds a reservation or a permit. */
  readonly holds: boolean;
  readonly reserved: number;
  reported: number | undefined;
  /** What it has reported beyond its reservation, and the attempt has not been told of. */
  withheld: number;
  ended: boolean;
}

const scopes = new AsyncLocalStorage<Scope>();

/** A handler that is suspended is not told so: no `catch` or `finally` runs, and it is collected as garbage. */
function never(): Promise<never> {
  return new Promise(() => undefined);
}

/** The steps of one attempt. */
export class Steps {
  readonly failures = new Failures();
  costUnitsLeft: number;
  private readonly keys = new Keys();
  private readonly open: OpenSteps;
  /** How to fail each call that waits for leave or for an outcome. */
  private readonly asking = new Set<(reason: Error) => void>();
  private chunks: Chunks | undefined;
  private stored: Promise<Map<string, pb.StoredStep>> | undefined;
  /** Takes the place of the outcome, as the stream would otherwise lack chunks and nobody know it. */
  private lostChunks: Outcome | undefined;
  private paused = false;
  /** "ending": the attempt's outcome is settled, and waits for the steps that are running. */
  private phase: "running" | "ending" | "ended" = "running";

  constructor(
    private readonly attempt: Attempt,
    private readonly host: StepsHost,
  ) {
    this.costUnitsLeft = Number(attempt.leased.costUnitsLeft ?? Infinity);
    this.open = new OpenSteps({
      crowded: () => host.crowded(),
      idle: (keys) => this.finish(suspended(keys)),
    });
  }

  /** The step that the caller is inside. */
  private get scope(): Scope | undefined {
    const scope = scopes.getStore();
    return scope?.steps === this && !scope.ended ? scope : undefined;
  }

  /** A step that waited inside one that holds room could be waiting for that very room. */
  nextKey(name: string, mayWait: boolean): string {
    const { scope } = this;
    if (mayWait && scope?.holds)
      throw invalid(
        `"${name}" cannot wait, reserve or join a group inside "${scope.step.key}", which has a cost or a group`,
      );
    this.failures.stepBegun();
    return (scope?.keys ?? this.keys).next(name);
  }

  /** The steps inside every try are named after `ownKey`, so a later try finds those that an earlier one has stored. */
  async run(key: string, ownKey: string, start: Start, work: Work): Promise<Ended> {
    const outer = this.scope;
    const holds = start.costUnits > 0 || start.limitGroup !== "";
    return this.within(key, async (step) => {
      if (holds || this.paused) {
        const action = { case: "start", value: { ...start, costUnits: BigInt(start.costUnits) } } as const;
        const { stored } = await this.ask(step, action, 0);
        if (stored) return { stored };
        if (!this.mayBegin(outer)) return never();
      }
      const keys = new Keys(ownKey);
      const reserved = start.costUnits;
      return this.perform(
        {
          steps: this,
          step,
          keys,
          holds: holds || !!outer?.holds,
          reserved,
          reported: undefined,
          withheld: 0,
          ended: false,
        },
        work,
      );
    });
  }

  wait(key: string, wait: () => Eventually<WaitInit>): Promise<Ended> {
    return this.within(key, async (step) => {
      const value = await wait();
      // Encoded alone first, so that one that cannot be sent fails alone.
      const { length } = encode(pb.StepWaitSchema, value);
      if (length > MAX_BATCH_BYTES)
        throw invalid(`the wait "${key}" takes ${length} bytes, which is too many`);
      await this.chunks?.flush();
      const { stored } = await this.ask(step, { case: "wait", value }, length);
      if (!stored) throw new WeirError("internal", "the service ended a wait without an outcome");
      return { stored };
    });
  }

  write(chunk: unknown): void {
    // What a step writes after its end could not be retracted with it.
    if (scopes.getStore()?.steps === this && !this.scope)
      throw invalid("a step cannot write to the stream once it has returned");
    if (this.phase === "ended") return;
    this.chunks ??= new Chunks(async (value, bytes) => {
      const { refusal } = await this.call({ action: { case: "write", value } }, bytes, CHUNK_GATHER_MS);
      if (refusal) this.lostChunks ??= unsendable(`a write to the stream was refused: ${refusal}`);
    });
    this.chunks.write(this.scope?.step.key ?? "", chunk);
  }

  /** False outside any step. Only what passes a reservation is news, as that is charged in any case if the attempt is lost. */
  takeCost(costUnits: number): boolean {
    const { scope } = this;
    if (!scope) return false;
    const before = Math.max(scope.reported ?? 0, scope.reserved);
    scope.reported = Number(checkCost("the sum of the reported costs", (scope.reported ?? 0) + costUnits));
    if (scope.reported <= before) return true;
    if (scope.withheld === 0) setTimeout(() => this.sendWithheld(scope), WITHHOLD_COST_MS).unref();
    scope.withheld += scope.reported - before;
    return true;
  }

  private sendWithheld(scope: Scope): void {
    if (scope.withheld === 0) return;
    this.attempt.addSpent(scope.withheld);
    scope.withheld = 0;
    this.host.cost(this.attempt);
  }

  /** Reports the attempt's outcome, once the steps that are running and the chunks are stored. Only the first call counts. */
  finish(outcome: Outcome): void {
    if (this.phase !== "running") return;
    this.phase = "ending";
    this.open.whenQuiet(() => {
      const end = (): void => this.host.end(this.attempt, this.lostChunks ?? outcome);
      this.phase = "ended";
      if (this.chunks) void this.chunks.flush().then(end);
      else end();
    });
  }

  aborted(reason: Error): void {
    if (this.phase !== "ended") for (const reject of this.asking) reject(reason);
  }

  private mayBegin(outer: Scope | undefined): boolean {
    // A worker that is stopping hands the task back between two steps, where nothing is lost.
    if (!outer && this.host.draining()) this.finish(RELEASED);
    return this.phase === "running" || (this.phase === "ending" && outer !== undefined);
  }

  private async within(key: string, act: (step: OpenStep) => Promise<Ended>): Promise<Ended> {
    const outer = this.scope;
    if (!this.mayBegin(outer)) return never();
    const step = this.open.open(key, outer?.step);
    try {
      const earlier = this.attempt.leased.hasStoredSteps
        ? await (this.stored ??= this.listStored())
        : undefined;
      const stored = earlier?.get(key);
      earlier?.delete(key);
      if (this.attempt.aborted) throw this.attempt.abortController.signal.reason;
      if (!stored && !this.mayBegin(outer)) return await never();
      const ended = stored ? { stored } : await act(step);
      await this.open.inTurn(stored?.sequence);
      return this.phase === "ended" ? await never() : ended;
    } finally {
      this.open.close(step);
    }
  }

  private async listStored(): Promise<Map<string, pb.StoredStep>> {
    const { attempt, host } = this;
    const all = new Map<string, pb.StoredStep>();
    for (let afterKey = "", more = true; more;) {
      const request = { token: attempt.leased.token, afterKey };
      const page = await host.connection.call(
        pb.WorkerService.method.listSteps,
        request,
        attempt.abortController.signal,
      );
      for (const step of page.steps) all.set((afterKey = step.key), step);
      if (page.stale) host.stale(attempt);
      ({ more } = page);
    }
    return all;
  }

  private async call(call: StepCall, bytes: number, tookMs: number): Promise<pb.StepReply> {
    const reply = await this.host.call(this.attempt, call, bytes, tookMs);
    if (reply.state === pb.StepState.STALE) this.host.stale(this.attempt);
    else if (reply.state !== pb.StepState.REFUSED)
      [this.paused, this.costUnitsLeft] = [reply.paused, Number(reply.costUnitsLeft ?? Infinity)];
    return reply;
  }

  private check({ state, refusal }: pb.StepReply, key: string): void {
    if (state === pb.StepState.REFUSED) throw invalid(`the step "${key}" was refused: ${refusal}`);
    if (state === pb.StepState.STALE) throw this.attempt.abortController.signal.reason;
  }

  /** Asks until the step may begin or has ended. */
  private async ask(step: OpenStep, action: StepCall["action"], bytes: number): Promise<pb.StepReply> {
    for (let hold = false; ; hold = true) {
      const reply = await this.unlessAborted(this.call({ key: step.key, action, hold }, bytes, 0));
      if (this.phase === "ended") return never();
      this.check(reply, step.key);
      const isWaiting = reply.state === pb.StepState.WAITING;
      this.open.set(step, isWaiting ? "waiting" : "asking");
      if (!isWaiting && reply.state !== pb.StepState.QUEUED) return reply;
    }
  }

  private unlessAborted(replying: Promise<pb.StepReply>): Promise<pb.StepReply> {
    return new Promise((resolve, reject) => {
      if (this.attempt.aborted) return reject(this.attempt.abortController.signal.reason as Error);
      this.asking.add(reject);
      void replying.then((reply) => resolve(reply)).finally(() => this.asking.delete(reject));
    });
  }

  private async perform(scope: Scope, work: Work): Promise<Ended> {
    const { attempt } = this;
    const { key } = scope.step;
    const beganMs = performance.now();
    let outcome: pb.StepEnd["outcome"] = { case: undefined };
    let cause: unknown;
    this.open.set(scope.step, "running");
    try {
      outcome = outputOf(await scopes.run(scope, work, (call) => scopes.run(scope, call)));
    } catch (error) {
      cause = error;
      // These say nothing of the step, which the next attempt takes up again.
      const isBrokenOff = error instanceof ReleaseTask || attempt.aborted || this.failures.isBehind(error);
      if (!isBrokenOff) outcome = errorOf(error);
    }
    scope.ended = true;
    if (this.phase === "ended") return never();
    const cost = scope.reported ?? scope.reserved;
    const unsent = Math.min(cost, scope.reserved) + scope.withheld;
    scope.withheld = 0;
    await this.chunks?.flush();
    if (unsent > 0 || scope.reserved > 0) attempt.addSpent(unsent);
    const value = { outcome, costUnits: BigInt(cost), attemptCostUnits: attempt.costUnits };
    const bytes = 3 * (outcome.case === "outputJson" ? outcome.value.length : MAX_MESSAGE_LENGTH);
    const reply = await this.call(
      { key, action: { case: "end", value } },
      bytes,
      performance.now() - beganMs,
    );
    if (outcome.case === undefined) throw cause;
    this.check(reply, key);
    return { stored: reply.stored ?? { $typeName: "weir.v1.StoredStep", key, sequence: 0n, outcome }, cause };
  }
}

/** Another try after a wrong use of the SDK, or a refusal for the budget, would be paid for and end the same way. */
function isHopeless(error: unknown): boolean {
  const isMisuse = error instanceof WeirError && error.code === "invalid_argument";
  return isMisuse || error instanceof BudgetExceededError || error instanceof PermanentError;
}

function errorOf(error: unknown): pb.StepEnd["outcome"] {
  const type = isError(error)
    ? String(error.name === "Error" ? error.constructor.name : error.name).slice(0, 256)
    : "";
  const message = messageOf(error).slice(0, MAX_MESSAGE_LENGTH);
  return {
    case: "error",
    value: { $typeName: "weir.v1.StepError", type, message, permanent: isHopeless(error) },
  };
}

/** A result that cannot be stored fails the step for good, since another try would be paid for and end the same way. */
function outputOf(result: unknown): pb.StepEnd["outcome"] {
  try {
    const json = result === undefined ? "" : stringifyJson(result, "the step's result");
    if (3 * json.length <= MAX_RESULT_BYTES || Buffer.byteLength(json) <= MAX_RESULT_BYTES)
      return { case: "outputJson", value: json };
    throw invalid(
      `the step's result takes more than ${MAX_RESULT_BYTES} bytes: write it to an artifact and return the name`,
    );
  } catch (error) {
    return errorOf(new PermanentError(messageOf(error)));
  }
}
