import { FailureReason, RunStatus } from "@weir/sdk/proto";
import type { Ledger } from "@weir/service/dist/engine/ledger/ledger.js";
import type { Event } from "@weir/service/dist/engine/model/events.js";
import { isNothing, ledgerName } from "@weir/service/dist/engine/model/permits.js";
import { successesNeeded } from "@weir/service/dist/engine/model/quorum.js";
import { isFinal, rootIdOf, type Run, stepOf } from "@weir/service/dist/engine/model/run.js";
import assert from "node:assert/strict";
import {
  type DependencyWait,
  planOfWait,
  waitAt,
  waitsOf,
} from "../../../../service/dist/engine/model/progress/dependencies.js";
import { handlersOf, stepId } from "../../../../service/dist/engine/model/progress/handlers.js";
import { ALL } from "../../../../service/dist/engine/model/quorum.js";
import { FIXED_CAP, GROUPS } from "../actors/workflows.js";
import type { Account, Truth } from "./truth.js";

/** A cancelled run may go back to its compensations at any time, and needs no other run for them. */
function wasUndone({ undo }: Run): boolean {
  return undo.stoppedAt !== undefined;
}

const FIXED_LEDGER = ledgerName({ kind: "group", name: GROUPS.fixed, value: "" });

function waitId({ id }: Run, wait: DependencyWait | undefined): string {
  return `${id}:${String(wait?.epoch)}`;
}

function waitsOnlyForRuns(run: Run): boolean {
  const { wait, entered, work, handlers } = run.progress;
  if (run.deadlineMs ?? entered?.timeoutAtMs) return false;
  if (!work || !handlers) return !!wait;
  const waits = handlers.waits.valuesArray();
  const hasPlace = handlers.suspendedCount < (stepOf(run).task?.maxConcurrency ?? Infinity);
  const isBusy = work.leases.size > 0 || (hasPlace && (work.fresh < work.total || work.retries.size > 0));
  return (
    !isBusy &&
    waits.length > 0 &&
    waits.every(({ sequence, untilMs }) => waitAt(run, sequence) && untilMs === undefined)
  );
}

/** The rules that span runs: trees, shared limits, deadlocks, cascades and deletion. */
export class Spans {
  /** The runs whose cancel with cascade was acknowledged. */
  readonly cascaded = new Set<string>();
  private readonly everStuck = new Set<string>();

  constructor(private readonly truth: Truth) {}

  check(event: Event, before: Run, after: Run): void {
    const reserves = event.type === "taskLeased" || event.type === "handlerStepStarted";
    if (event.type === "runDispatched" || reserves) this.checkTrees(after);
    if (reserves) this.checkFixedLimit(after.origin.namespace);
    if (event.type === "handlerStepEnded" && event.outcome?.failure?.reason === FailureReason.DEADLOCK) {
      const epoch = handlersOf(before).waits.get(stepId(event.item, event.key))?.sequence ?? 0;
      assert(
        this.everStuck.has(waitId(before, waitAt(before, epoch))),
        "the handler's wait was never a deadlock",
      );
    }
    const failure =
      event.type === "runFailed"
        ? event.failure
        : event.type === "compensationStarted" && event.ending.failure;
    if (before.progress.wait && failure && failure.reason === FailureReason.DEADLOCK)
      assert(this.everStuck.has(waitId(before, before.progress.wait)), "the wait was never a deadlock");
  }

  /** A deadlock may be broken between its finding and the commit of the failure, so all are remembered. */
  noteDeadlocks(): void {
    for (const run of this.stuck()) for (const wait of waitsOf(run)) this.everStuck.add(waitId(run, wait));
  }

  checkDeletion(run: Run): void {
    assert(run.end, `the live run ${run.id} is deleted`);
    const above = run.origin.parent ? [run.origin.parent.id, rootIdOf(run)] : [];
    // A failed run does not keep another, and may be retried just as that is deleted.
    for (const { run: other, deleted } of [
      ...above.map((id) => this.truth.account(id)),
      ...this.tree(run.id),
    ])
      assert(
        other.id === run.id ||
          !!deleted ||
          isFinal(other) ||
          (!isFinal(run) && this.truth.hasEverFailed(other.id)) ||
          wasUndone(other),
        `run ${run.id} is deleted, but ${other.id} needs it`,
      );
  }

  checkAtRest(): void {
    const [stuck] = this.stuck();
    // A pause that landed after its resume holds the search back.
    assert(
      !stuck || this.stuck().some(({ paused }) => paused),
      `run ${String(stuck?.id)} is left in a deadlock`,
    );
    for (const id of this.cascaded)
      for (const { run } of this.tree(id))
        assert(!!run.end || run.paused, `run ${run.id} outlived a cascade from ${id}`);
    for (const { ledger, deleted } of this.truth.ledgers.values()) {
      if (deleted) continue;
      const { line, pages, accounts } = ledger;
      assert(
        line.size + pages.size === 0 &&
          accounts.valuesArray().every(({ held, priced }) => isNothing(held) && !priced),
        `the ledger ${ledger.id} has a permit out, or a run in line`,
      );
      this.checkTreeLedger(ledger);
    }
  }

  /** Whatever it has forgotten, a ledger has counted every unit of its tree once. */
  private checkTreeLedger({ accounts }: Ledger): void {
    for (const [id, { spent }] of accounts.toArray()) {
      const top = this.truth.accounts.get(id);
      if (!top || top.deleted || top.run.budget.maxTreeCostUnits === undefined) continue;
      const cost = this.tree(id).reduce((sum, { run }) => sum + run.usage.costUnits, 0);
      assert.equal(spent.cost, cost, `the tree of ${id} has not counted what its runs were charged`);
    }
  }

  /** The run and its ancestors. */
  lineOf(run: Run): Run[] {
    const { parent } = run.origin;
    return parent ? [run, ...this.lineOf(this.truth.account(parent.id).run)] : [run];
  }

  private tree(topId: string): Account[] {
    return [...this.truth.accounts.values()].filter(({ run }) =>
      this.lineOf(run).some(({ id }) => id === topId),
    );
  }

  private checkTrees(run: Run): void {
    for (const {
      id,
      budget: { maxTreeRuns = Infinity, maxTreeCostUnits = Infinity },
    } of this.lineOf(run)) {
      const tree = this.tree(id);
      let cost = 0;
      for (const { rules, run: member } of tree) {
        // A compensation's steps are not held to a budget.
        if (!wasUndone(member)) cost += rules.steps.reserved + rules.steps.settled;
        for (const lease of rules.leases.values()) {
          // Only what exceeds a declared cost, or is reported after a lease has ended, is not reserved first.
          if (rules.inFlight.has(lease)) cost += lease.reserves;
          else if (typeof lease.outcome === "object") cost += Math.min(lease.outcome.cost, lease.reserves);
        }
      }
      assert(tree.length <= maxTreeRuns, `the tree of ${id} has too many runs`);
      assert(cost <= maxTreeCostUnits, `the tree of ${id} is overspent`);
    }
  }

  private checkFixedLimit(namespace: string): void {
    const leases = [...this.truth.accounts.values()]
      .filter(({ run }) => run.origin.namespace === namespace)
      .flatMap(({ rules }) => [
        ...[...rules.inFlight].filter(({ ledgers }) => ledgers.includes(FIXED_LEDGER)),
        ...[...rules.steps.reservations.values()].filter(({ ledger }) => ledger === FIXED_LEDGER),
      ]);
    assert(leases.length <= FIXED_CAP, "a shared limit has more leases than its cap");
  }

  /** The waiters that could not complete even if every other live run did. */
  private stuck(): Run[] {
    let stuck = Array.from(this.truth.accounts.values(), ({ run }) => run).filter(waitsOnlyForRuns);
    const isHopeless = (run: Run): boolean =>
      waitsOf(run).every((wait, _index, all) => {
        const hopes = wait.ids
          .map((id) => this.truth.memberOf(run, wait, id))
          .filter(
            (other) =>
              !other ||
              (other.end
                ? other.end.status === RunStatus.COMPLETED || all.length > 1
                : !stuck.includes(other)),
          );
        return hopes.length < successesNeeded(planOfWait(run, wait)?.quorum ?? ALL, wait.ids.length);
      });
    for (let size = -1; size !== stuck.length; stuck = stuck.filter(isHopeless)) size = stuck.length;
    return stuck;
  }
}
