import * as pb from "./proto.js";

const NAMES_SHOWN = 3;
const MESSAGE_CHARACTERS = 300;

/**
 * Says in one plain sentence what a run is doing, or why it waits or has failed. It also works on the
 * shortened runs of lists and streams. The sentence holds users' text, so escape it for where it is shown.
 */
export function explainRun(run: pb.Run): string {
  const sentence = clauseOf(run);
  return /[.!?…]$/.test(sentence) ? sentence : `${sentence}.`;
}

/** Says what is wrong with a worker's slots, or "" if nothing is. It holds users' text too. */
export function explainLoad({ stalled, overdueSlots, longestHandler, longestTime }: pb.WorkerLoad): string {
  if (!stalled && overdueSlots === 0) return "";
  const troubles = [
    ...(stalled ? ["STALLED: no slot comes free"] : []),
    ...(overdueSlots > 0 ? [`${count(overdueSlots, "handler")} told to stop and still running`] : []),
    `${quote(longestHandler)} has run for ${digits(longestTime?.seconds ?? 0)} s`,
  ];
  return troubles.join("; ");
}

function clauseOf(run: pb.Run): string {
  const step = `step ${quote(run.currentStep)}`;
  switch (run.status) {
    case pb.RunStatus.COMPLETED:
      return `Completed after ${count(run.budget?.usage?.transitions ?? 0, "step")}`;
    case pb.RunStatus.CANCELLED:
      return `Cancelled at ${step}${notUndone(run)}${detail(run.cancelReason)}`;
    case pb.RunStatus.FAILED:
      return `Failed at ${step}${notUndone(run)}${run.failure ? causeOf(run.failure) : ""}`;
    case pb.RunStatus.PAUSED:
      return `Paused at ${step} until it is resumed`;
    case pb.RunStatus.COMPENSATING: {
      const { undoneCount = 0, remainingCount = 0, awaitedCount = 0, wakeTime } = run.compensation ?? {};
      if (awaitedCount > 0) {
        const attempts = count(awaitedCount, "revoked attempt");
        return `Waiting for ${attempts} to end before undoing its steps${notUndone(run)}, as the work may yet succeed`;
      }
      if (wakeTime)
        return `Waiting until ${moment(wakeTime)} before undoing an interrupted task${notUndone(run)}, as its work may yet take effect`;
      const progress = `Undoing its steps, ${digits(undoneCount)} undone and ${digits(remainingCount)} to go${notUndone(run)}`;
      return run.tasks ? `${progress}; ${workOf(run.tasks)}` : progress;
    }
    default:
      if (run.wait) return waitOf(run.wait, step);
      return run.tasks ? `At ${step}, ${workOf(run.tasks)}` : `Running ${step}`;
  }
}

function waitOf(wait: pb.Wait, step: string): string {
  const timeout = wait.timeoutTime ? `, until ${moment(wait.timeoutTime)}` : "";
  if (wait.type === pb.WaitType.DELAY) {
    return `Delayed at ${step}${wait.wakeTime ? ` until ${moment(wait.wakeTime)}` : ""}`;
  }
  if (wait.type === pb.WaitType.GATE) {
    const answers: Partial<Record<pb.GateKind, string>> = {
      [pb.GateKind.INPUT]: "input",
      [pb.GateKind.DECISION]: "approval or rejection",
    };
    return `Waiting at ${step} for ${answers[wait.gateKind] ?? "approval"}${wait.name && ` of ${quote(wait.name)}`}${timeout}${detail(wait.prompt)}`;
  }
  const signals = wait.type === pb.WaitType.SIGNAL;
  const { totalCount, matchedCount, failedCount } = wait;
  const [only] = wait.waitingFor;
  if (totalCount <= 1) {
    const noun = signals ? "the signal" : wait.byKey ? "the run with the key" : "the run";
    const what = only === undefined ? (signals ? "a signal" : "another run") : `${noun} ${quote(only)}`;
    return `Waiting at ${step} for ${what}${signals ? "" : " to complete"}${timeout}`;
  }
  const needed = neededBy(wait);
  const members = count(totalCount, signals ? "signal" : "run");
  const share = needed === totalCount ? `all ${members}` : `${digits(needed)} of ${members}`;
  const tally = [
    `${digits(matchedCount)} ${signals ? "received" : "completed"}`,
    ...(failedCount > 0 ? [`${digits(failedCount)} failed`] : []),
    `${digits(Math.max(needed - matchedCount, 0))} more needed`,
  ];
  const missing = signals && wait.remaining.length > 0 ? ` from ${names(wait.remaining)}` : "";
  return `Waiting at ${step} for ${share}${timeout}: ${tally.join(", ")}${missing}`;
}

/** How many of a wait's runs or signals must succeed. */
export function neededBy({ mode, quorum, totalCount }: pb.Wait): number {
  if (mode === pb.WaitMode.QUORUM) return quorum;
  return mode === pb.WaitMode.ANY ? 1 : totalCount;
}

function workOf(tasks: pb.TaskProgress): string {
  const { totalCount, succeededCount, leasedCount, queuedCount, retryingCount, failedCount } = tasks;
  const handler = quote(tasks.handler);
  const worker = `a worker for ${handler} on queue ${quote(tasks.queue)}`;
  const obstacle = tasks.heldBackBy ? `held back by ${tasks.heldBackBy}` : `waiting for ${worker}`;
  const lastError = tasks.lastError && ` after the error: ${shorten(tasks.lastError)}`;
  if (totalCount === 1) {
    if (leasedCount > 0)
      return `a worker is running ${handler}${tasks.heldBackBy && `, whose next step is ${obstacle}`}`;
    if (tasks.suspendedCount > 0) return `${handler} is waiting`;
    if (retryingCount === 0 || tasks.heldBackBy) return `the task is ${obstacle}`;
    return `${handler} is due for another attempt${tasks.retryTime ? ` at ${moment(tasks.retryTime)}` : ""}${lastError}`;
  }
  const parts: [number, string][] = [
    [leasedCount, "running"],
    [tasks.suspendedCount, "waiting"],
    [failedCount, "failed"],
    // Beside running tasks, the rest may only be waiting their turn under max_concurrency.
    [queuedCount, leasedCount > 0 && !tasks.heldBackBy ? "queued" : obstacle],
    [retryingCount, `to be retried${lastError}`],
  ];
  const rest = parts.filter(([size]) => size > 0).map(([size, what]) => `, ${digits(size)} ${what}`);
  return `${digits(succeededCount)} of ${count(totalCount, "task")} succeeded${rest.join("")}`;
}

function causeOf({ reason, message, budget, dependencyIds }: pb.Failure): string {
  if (reason === pb.FailureReason.BUDGET_EXCEEDED && budget && message.startsWith(budget.limitName)) {
    const amounts = `${budget.limitName} is ${digits(budget.limit)} and it needs ${digits(budget.needed)}`;
    return `: ${amounts}, so raise the budget and retry`;
  }
  if (reason === pb.FailureReason.DEPENDENCY_FAILED && dependencyIds.length > 0) {
    const [noun, were] = dependencyIds.length === 1 ? ["the run", "was"] : ["the runs", "were"];
    const cause = /; one with: (.*)/s.exec(message)?.[1] ?? "";
    return `: ${noun} ${names(dependencyIds)}, which it waited for, failed or ${were} cancelled${detail(cause)}`;
  }
  return detail(message);
}

function notUndone({ compensation }: pb.Run): string {
  const steps = [...new Set(compensation?.failedSteps)];
  return steps.length > 0 ? ` (${names(steps)} could not be undone)` : "";
}

function names(all: readonly string[]): string {
  const shown = all.slice(0, NAMES_SHOWN).map(quote).join(", ");
  return all.length > NAMES_SHOWN ? `${shown} and ${digits(all.length - NAMES_SHOWN)} more` : shown;
}

function shorten(text: string): string {
  const characters = [...text.trim().replace(/\s+/g, " ")];
  return (
    characters.slice(0, MESSAGE_CHARACTERS).join("") + (characters.length > MESSAGE_CHARACTERS ? "…" : "")
  );
}

const detail = (text: string): string => (text.trim() ? `: ${shorten(text)}` : "");
const quote = (name: string): string => `"${shorten(name)}"`;
const digits = (amount: number | bigint): string => amount.toLocaleString("en-US");
const count = (size: number, noun: string): string => `${digits(size)} ${noun}${size === 1 ? "" : "s"}`;
const moment = ({ seconds }: { seconds: bigint }): string =>
  new Date(Number(seconds) * 1000).toISOString().replace("T", " ").replace(".000Z", " UTC");
