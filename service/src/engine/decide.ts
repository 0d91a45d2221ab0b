import { advance } from "./advance.js";
import { answerGate, type AnswerGate } from "./commands/answer-gate.js";
import { CallStep, callStep } from "./commands/call-step.js";
import {
  Born,
  born,
  cancelsSent,
  type CancelsSent,
  childrenCreated,
  type ChildrenCreated,
  keysFound,
  type KeysFound,
} from "./commands/children.js";
import {
  cancel,
  type Cancel,
  pause,
  type Pause,
  retry,
  type Retry,
  setBudget,
  type SetBudget,
} from "./commands/control.js";
import { look, type Look, news, type News } from "./commands/dependencies.js";
import { confirmStart, type ConfirmStart, lease, type LeaseTasks } from "./commands/lease.js";
import { reportCost, type ReportCost } from "./commands/report-cost.js";
import { report, type Report } from "./commands/report.js";
import { type SendSignal, signal } from "./commands/signal.js";
import { tick, type Tick } from "./commands/tick.js";
import { WriteArtifact, writeArtifact } from "./commands/write-artifact.js";
import { blankRun } from "./model/blank-run.js";
import { type BudgetLimits, exceeded } from "./model/budget.js";
import { Decision } from "./model/decision.js";
import type { Event } from "./model/events.js";
import type { Plan } from "./model/plan.js";
import type { Origin, Run } from "./model/run.js";
import { permit, type Permit, recall, type Recall } from "./permits/memberships.js";
import { Refusal } from "./support/errors.js";

/** `actor` names the caller, for the history. */
export type Command = { readonly actor?: string | undefined } & (
  | LeaseTasks
  | ConfirmStart
  | Report
  | ReportCost
  | CallStep
  | WriteArtifact
  | Tick
  | SendSignal
  | AnswerGate
  | Cancel
  | Retry
  | Pause
  | SetBudget
  | News
  | Look
  | KeysFound
  | ChildrenCreated
  | Born
  | CancelsSent
  | Permit
  | Recall
);

const COMMANDS = {
  lease,
  confirmStart,
  report,
  reportCost,
  callStep,
  writeArtifact,
  tick,
  signal,
  answerGate,
  cancel,
  retry,
  pause,
  setBudget,
  news,
  look,
  keysFound,
  childrenCreated,
  born,
  cancelsSent,
  permit,
  recall,
};

/** What a command tells its caller, once its events are committed. */
export type Answer<C extends Command> = ReturnType<(typeof COMMANDS)[C["kind"]]>;

export interface Decided<A = undefined> {
  readonly run: Run;
  readonly ledger?: undefined;
  readonly events: readonly Event[];
  readonly answer: A;
}

/** The events that a command causes, and the run after them. Throws a Refusal, and then nothing happened. */
export function decide<C extends Command>(run: Run, command: C, nowMs: number): Decided<Answer<C>> {
  const decision = new Decision(run, nowMs, command.actor);
  const answer = (COMMANDS[command.kind] as (decision: Decision, command: Command) => unknown)(
    decision,
    command,
  ) as Answer<C>;
  advance(decision);
  return { run: decision.run, events: decision.events, answer };
}

export interface NewRun {
  readonly id: string;
  readonly plan: Plan;
  readonly origin: Origin;
  /** A compact JSON object. */
  readonly input: string;
  /** Replace the definition's. */
  readonly limits?: BudgetLimits;
  readonly actor?: string | undefined;
}

/** The first events of a run. */
export function dispatch({ id, plan, origin, input, limits: own, actor }: NewRun, nowMs: number): Decided {
  const limits = { ...plan.budget, ...own };
  const decision = new Decision(blankRun(id, plan, origin), nowMs, actor);
  decision.emit({ type: "runDispatched", origin, definitionHash: plan.hash, input, limits });
  const failure = exceeded(limits, "maxStateBytes", decision.run.state.bytes);
  if (failure)
    throw new Refusal("precondition", `the input is too large: ${failure.message}`, failure.breach);
  decision.emit({ type: "stepStarted", index: 0 });
  advance(decision);
  return { run: decision.run, events: decision.events, answer: undefined };
}
