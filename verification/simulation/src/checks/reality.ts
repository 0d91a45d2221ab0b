import assert from "node:assert/strict";
import type * as pb from "@weir/sdk/proto";
import { RunStatus } from "@weir/sdk/proto";
import { keyOf } from "@weir/service/dist/engine/model/undo.js";
import { parseToken } from "@weir/service/dist/runtime/matching/tokens.js";
import type { World } from "../world/world.js";
import type { Account, Truth } from "./truth.js";
import type { Lease } from "./rules.js";

/** What one attempt really did, as only its handler knows. */
export interface Deed {
  readonly task: pb.LeasedTask;
  /** What it has spent by its own count, and how much of that the service has acknowledged. */
  spent: number | undefined;
  acknowledged: number;
  /** What it had spent when it ended. Anything more came after its result. */
  spentByEnd?: number | undefined;
  /** What its steps have spent, each within its reservation, and their keys. */
  spentInSteps: number;
  readonly stepsRun: string[];
  succeeded?: boolean;
  /** The service has acknowledged its result. */
  reported?: true;
}

/** What the work of one task has left in the world. Its id is its idempotency key, so it takes effect once. */
interface Effect {
  readonly by: Deed;
  undone: boolean;
  /** A compensation looked for it before it was there. */
  readonly missed: boolean;
}

function leaseOf({ rules }: Account, { task }: Deed): Lease {
  return (
    rules.leases.get(parseToken(task.token)?.sequence ?? 0) ?? assert.fail(`${task.token} was never leased`)
  );
}

/** The world outside Weir: what handlers really spent and did. The service's own accounts are held against it. */
export class Reality {
  private readonly deeds: Deed[] = [];
  private readonly effects = new Map<string, Effect>();
  private readonly soughtInVain = new Set<string>();

  constructor(
    private readonly world: World,
    private readonly truth: Truth,
  ) {}

  begin(task: pb.LeasedTask): Deed {
    const deed = { task, spent: undefined, acknowledged: 0, spentInSteps: 0, stepsRun: [] };
    this.deeds.push(deed);
    return deed;
  }

  takeEffect(deed: Deed): void {
    const { taskId, undo } = deed.task;
    if (!undo) {
      if (!this.effects.has(taskId))
        this.effects.set(taskId, { by: deed, undone: false, missed: this.soughtInVain.has(taskId) });
      return;
    }
    const ids = undo.taskIdPrefix
      ? undo.itemIndexes.map((item) => undo.taskIdPrefix + String(item))
      : [undo.taskId];
    for (const id of ids.filter(Boolean)) {
      const effect = this.effects.get(id);
      assert(
        effect ?? !undo.outcomeKnown,
        `a compensation is told that task ${id} succeeded, which did nothing`,
      );
      if (effect) effect.undone = true;
      else this.soughtInVain.add(id);
      if (!undo.outcomeKnown) this.world.count("unknown outcomes undone");
    }
  }

  /** The service has acknowledged the attempt's result. */
  checkRecorded(deed: Deed): void {
    const account = this.truth.account(deed.task.runId);
    const { outcome, hadLateResult } = leaseOf(account, deed);
    const isDurable = outcome === "lost" ? hadLateResult : outcome;
    assert(
      isDurable ?? account.deleted,
      `the result for ${deed.task.token} was acknowledged, but is not durable`,
    );
  }

  checkAtRest(): void {
    const withinReservations = new Map<string, number>();
    for (const deed of this.deeds) {
      const account = this.truth.account(deed.task.runId);
      const lease = leaseOf(account, deed);
      const least = Math.min(lease.reserves, 1);
      const byEnd = deed.succeeded
        ? Math.max(deed.spentByEnd ?? lease.reserves, least)
        : (deed.spentByEnd ?? 0);
      // What a step reserved is charged if its attempt is lost, so none of its spending goes unheard.
      const really = Math.max(byEnd, deed.spent ?? 0) + (lease.lapsed ? lease.stepsReserved : 0);
      const heard = Math.max(deed.acknowledged, deed.reported ? byEnd : 0, deed.spentInSteps);
      const { item = 0, sequence = 0 } = parseToken(deed.task.token) ?? {};
      for (const key of deed.stepsRun)
        assert(
          !account.rules.steps.hadSucceeded(lease.visit, item, key, sequence),
          `${deed.task.token} ran ${key} again`,
        );
      assert(
        (account.deleted ?? heard <= lease.charged) && lease.charged <= really,
        `${deed.task.token} spent ${String(really)} and reported ${String(heard)}, but was charged ${String(lease.charged)}`,
      );
      if (deed.task.undo) continue;
      const spent = deed.spentInSteps + (lease.lapsed ? 0 : Math.min(byEnd, lease.reserves));
      for (const { id } of this.truth.spans.lineOf(account.run))
        withinReservations.set(`tree ${id}`, (withinReservations.get(`tree ${id}`) ?? 0) + spent);
      withinReservations.set(account.run.id, (withinReservations.get(account.run.id) ?? 0) + spent);
    }
    for (const [id, { run, rules }] of this.truth.accounts) {
      // Only what exceeds a declared cost, or is spent after a lease was lost, can pass a limit.
      assert(
        (withinReservations.get(id) ?? 0) <= rules.highestCostLimit,
        `run ${id} really spent more than its limit`,
      );
      assert(
        (withinReservations.get(`tree ${id}`) ?? 0) <= (run.budget.maxTreeCostUnits ?? Infinity),
        `the tree of ${id} really spent more than its limit`,
      );
    }
    for (const [taskId, effect] of this.effects) this.checkUndone(taskId, effect);
  }

  private checkUndone(taskId: string, { by, undone, missed }: Effect): void {
    const { run, deleted } = this.truth.account(by.task.runId);
    const isUndone =
      run.end?.status === RunStatus.CANCELLED || (run.end?.failure && run.plan.compensatesOnFailure);
    if (undone || !isUndone || !run.plan.steps.find(({ name }) => name === by.task.step)?.undo) return;
    // Work that comes after its compensation is undone again, but only if its worker lives to tell of it.
    if (missed && (!by.reported || deleted)) return;
    const visit = Number(taskId.split("-")[1]);
    const hasFailed = [undefined, by.task.itemIndex].some((piece) =>
      run.undo.failed.has(keyOf({ visit, piece })),
    );
    assert(hasFailed, `task ${taskId} took effect, and its run has ended without undoing it`);
  }
}
