import { FailureReason, RunStatus } from "@weir/sdk/proto";
import type { Event } from "@weir/service/dist/engine/events.js";
import { isNothing } from "@weir/service/dist/engine/permits/permits.js";
import { isFinal, rootIdOf, type Run, stepOf, taskOf } from "@weir/service/dist/engine/run.js";
import { successesNeeded } from "@weir/service/dist/engine/steps/quorum.js";
import assert from "node:assert/strict";
import { FIXED_CAP, GROUPS } from "../actors/workflows.js";
import type { Account, Ledger } from "./ledger.js";

function waitId({ id, wait }: Run): string {
  return `${id}:${String(wait?.epoch)}`;
}

/** The rules that span runs: trees, shared limits, deadlocks, cascades and deletion. */
export class Spans {
  /** The runs whose cancel with cascade was acknowledged. */
  readonly cascaded = new Set<string>();
  private readonly everStuck = new Set<string>();

  constructor(private readonly ledger: Ledger) {}

  check(event: Event, before: Run, after: Run): void {
    if (event.type === "runDispatched" || event.type === "taskLeased") this.checkTrees(after);
    if (event.type === "taskLeased") this.checkFixedLimit();
    const failure =
      event.type === "runFailed"
        ? event.failure
        : event.type === "compensationStarted" && event.ending.failure;
    if (before.wait && failure && failure.reason === FailureReason.DEADLOCK)
      assert(this.everStuck.has(waitId(before)), "the wait was never a deadlock");
  }

  /** A deadlock may be broken between its finding and the commit of the failure, so all are remembered. */
  noteDeadlocks(): void {
    for (const run of this.stuck()) this.everStuck.add(waitId(run));
  }

  checkDeletion(run: Run): void {
    if (run.ledger) return;
    assert(run.end, `the live run ${run.id} is deleted`);
    const above = run.origin.parent ? [run.origin.parent.id, rootIdOf(run)] : [];
    for (const { run: other, deleted } of [
      ...above.map((id) => this.ledger.account(id)),
      ...this.tree(run.id),
    ])
      assert(
        other.id === run.id || !!deleted || isFinal(other),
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
    for (const { run, deleted } of this.ledger.accounts.values()) {
      if (!run.ledger || deleted) continue;
      const { line, accounts } = run.ledger;
      assert(
        line.size === 0 && accounts.valuesArray().every(({ held }) => isNothing(held)),
        `the ledger ${run.id} has a permit out, or a run in line`,
      );
    }
  }

  /** The run and its ancestors. */
  private lineOf(run: Run): Run[] {
    const { parent } = run.origin;
    return parent ? [run, ...this.lineOf(this.ledger.account(parent.id).run)] : [run];
  }

  private tree(topId: string): Account[] {
    return [...this.ledger.accounts.values()].filter(({ run }) =>
      this.lineOf(run).some(({ id }) => id === topId),
    );
  }

  private checkTrees(run: Run): void {
    for (const {
      id,
      limits: { maxTreeRuns = Infinity, maxTreeCostUnits = Infinity },
    } of this.lineOf(run)) {
      const tree = this.tree(id);
      let cost = 0;
      for (const { rules } of tree)
        cost += [...rules.live.values()].reduce((sum, { event }) => sum + event.cost, rules.plannedCost);
      assert(tree.length <= maxTreeRuns, `the tree of ${id} has too many runs`);
      assert(cost <= maxTreeCostUnits, `the tree of ${id} is overspent`);
    }
  }

  private checkFixedLimit(): void {
    const leases = [...this.ledger.accounts.values()].flatMap(({ run, rules }) =>
      [...rules.live.keys()].filter((item) => taskOf(run, item)?.limitGroup === GROUPS.fixed),
    );
    assert(leases.length <= FIXED_CAP, "a shared limit has more leases than its cap");
  }

  /** The waiters that could not complete even if every other live run did. */
  private stuck(): Run[] {
    let stuck = Array.from(this.ledger.accounts.values(), ({ run }) => run).filter(
      ({ wait, entered, deadlineMs }) => wait && !entered?.timeoutAtMs && !deadlineMs,
    );
    const isHopeless = (run: Run): boolean => {
      const [ids, quorum] = [run.wait?.ids ?? [], stepOf(run).dependencies?.quorum];
      const hopes = ids
        .map((id) => this.ledger.memberOf(run, id))
        .filter(
          (other) =>
            !other || (other.end ? other.end.status === RunStatus.COMPLETED : !stuck.includes(other)),
        );
      return !!quorum && hopes.length < successesNeeded(quorum, ids.length);
    };
    for (let size = -1; size !== stuck.length; stuck = stuck.filter(isHopeless)) size = stuck.length;
    return stuck;
  }
}
