import { create } from "@bufbuild/protobuf";
import { FailureReason, type ForEach, RunStatus, TaskSchema } from "@weir/sdk/proto";
import { depthOf, objectOf } from "../json/text.js";
import { apply } from "../model/apply.js";
import { exceeded, invalidState, tooDeep } from "../model/budget.js";
import type { Decision } from "../model/decision.js";
import type { Event } from "../model/events.js";
import type { Behaviour, StepContext } from "../model/plan.js";
import { type HeldOutput, NO_WORK, resultEntry, type Work } from "../model/progress/work.js";
import { compileQuorum, successesNeeded, verdictOf } from "../model/quorum.js";
import type { Failure, Run } from "../model/run.js";
import { quote } from "../support/errors.js";
import { treeOf } from "../support/tree.js";
import { lacking } from "./state-keys.js";
import { compileFixedTask, jumpIn, refuseOutput, tasksMayBegin } from "./task-plan.js";

/** The state, the result, its list and the entry. */
const LEVELS_ABOVE_AN_OUTPUT = 4;

const LEAST_ENTRY_BYTES = resultEntry(0, "{}").length;

function resultOf(counts: Work, skipped: number, entries: Work): string {
  return (
    `{"total":${String(counts.total)},"succeeded":${String(counts.succeeded)},` +
    `"failed":${String(counts.failures.size)},"skipped":${String(skipped)},"winner":${entries.winner ?? "null"},` +
    `"results":[${entries.results.valuesArray().join(",")}],"failures":[${entries.failures.valuesArray().join(",")}]}`
  );
}

/** The result of the items that have ended, with the rest as skipped. */
function resultSoFar(work: Work): string {
  return resultOf(work, work.total - work.succeeded - work.failures.size, work);
}

export function forEach(message: ForEach, context: StepContext): Behaviour {
  const { itemsKey, task = create(TaskSchema) } = message;
  const quorum = compileQuorum(message, context.path);
  const plan = {
    ...compileFixedTask(task, context, `${context.path}.task`),
    quorum,
    itemsKey,
    maxConcurrency: message.maxConcurrency || Infinity,
  };
  const resultKey = message.resultKey || `${context.name}_results`;
  const keep: Event = { type: "outputKept", note: true, discarded: message.discardOutputs || undefined };

  /** Judges the least that the result can come to, without building it. */
  function outgrown({ budget: limits, state, progress: { work = NO_WORK } }: Run): Failure | undefined {
    const { total, succeeded, failures } = work;
    const met = verdictOf(quorum, total, succeeded, failures.size) === "met";
    const frame = resultOf(work, met ? total - succeeded - failures.size : 0, NO_WORK);
    const toCome = message.discardOutputs ? 0 : Math.max(0, successesNeeded(quorum, total) - succeeded);
    const bytes = state.bytesWith([[resultKey, frame]]) + work.entryBytes + toCome * LEAST_ENTRY_BYTES;
    return exceeded(limits, "maxStateBytes", bytes);
  }

  function open(decision: Decision, total: number): void {
    const needed = successesNeeded(quorum, total);
    if (needed > total) {
      const sizes = `${String(needed)} to succeed, but ${quote(itemsKey)} lists ${String(total)}`;
      decision.fail(invalidState(`the step needs ${sizes}`));
    } else if (
      !decision.breaks("maxCostUnits", decision.run.usage.costUnits + needed * (plan.costUnits ?? 1)) &&
      tasksMayBegin(decision, [plan])
    ) {
      decision.emit({ type: "workOpened", note: true, total });
    }
  }

  function flawOf(run: Run, { output }: HeldOutput): Failure | undefined {
    const flaw = jumpIn(output);
    if (flaw ?? message.discardOutputs) return flaw;
    return tooDeep(depthOf(output) + LEVELS_ABOVE_AN_OUTPUT) ?? outgrown(apply(run, keep, 0));
  }

  function conclude(decision: Decision, work: Work): void {
    const { total, succeeded, failures } = work;
    const verdict = verdictOf(quorum, total, succeeded, failures.size);
    if (verdict === "missed") {
      const tally = `${String(failures.size)} of ${String(total)} items failed`;
      decision.fail({
        reason: FailureReason.TASK_FAILED,
        message: `${tally}, the last with: ${work.lastError}`,
      });
    } else if (verdict === "met") {
      decision.completeStep([[resultKey, resultSoFar(work)]]);
    } else {
      decision.fail(outgrown(decision.run));
    }
  }

  return {
    status: RunStatus.RUNNING,
    task: plan,
    mergedFor(item, output): string {
      const winner = output === undefined || message.discardOutputs ? undefined : resultEntry(item, output);
      const results = treeOf<number, string>(winner ? [[item, winner]] : []);
      const alone = { ...NO_WORK, total: 1, succeeded: Number(output !== undefined), results, winner };
      return objectOf([[resultKey, resultSoFar(alone)]]);
    },
    mergedSoFar: ({ progress: { work } }) =>
      work?.succeeded ? objectOf([[resultKey, resultSoFar(work)]]) : undefined,
    advance(decision): void {
      if (decision.outOfTransitions()) return;
      const { state } = decision.run;
      const { work } = decision.run.progress;
      const total = work?.total ?? state.items(itemsKey)?.length;
      if (total === undefined) {
        decision.fail(lacking(state, itemsKey, "a list"));
        return;
      }
      if (decision.breaks("maxForEachItems", total)) return;
      if (!work) open(decision, total);
      if (work?.held) {
        const flaw = work.held.flaw ?? flawOf(decision.run, work.held);
        if (flaw) refuseOutput(decision, flaw);
        else decision.emit(keep);
      }
      if (!decision.ended && decision.run.progress.work) conclude(decision, decision.run.progress.work);
    },
  };
}
