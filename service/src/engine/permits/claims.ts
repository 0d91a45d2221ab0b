import type { Decision } from "../decision.js";
import { type Failure, type Run, stepOf, taskOf } from "../run.js";
import { groupValueOf, type TaskPlan } from "../steps/task-plan.js";
import {
  type Amount,
  isNothing,
  type LedgerAnswer,
  ledgerName,
  NOTHING,
  type Permits,
  plus,
  type Statement,
} from "./permits.js";
import { accountsOf, countsTreeCost, treeLedger } from "./tree-budget.js";

/** How long a run keeps permits that no worker uses. */
const SPARE_MS = 1000;

/** A run's side of its dealings with one ledger. */
export interface Claim {
  /** The visit that the next three belong to. */
  readonly visit: number;
  readonly want?: Permits | undefined;
  readonly spare?: (Permits & { readonly untilMs: number }) | undefined;
  readonly refusal?: Failure | undefined;
  /** What the ledger has of this run, or will once it has answered. No other statement is made till then. */
  readonly stated?: Statement;
  readonly answered?: boolean;
}

export interface Need {
  readonly ledger: string;
  readonly each: Amount;
}

/** The ledgers of the shared limits that may cover a task. */
export function sharedLedgers({ state }: Run, plan: TaskPlan): string[] {
  const queue = ledgerName({ kind: "queue", name: plan.queue, value: "" });
  if (!plan.limitGroup) return [queue];
  return [
    ledgerName({ kind: "group", name: plan.limitGroup, value: groupValueOf(state, plan) ?? "" }),
    queue,
  ];
}

/** The ledger whose answer a task waits for, if there is one. */
export function heldBackBy(run: Run, plan: TaskPlan): string | undefined {
  if (run.claims.size === 0) return undefined;
  return [treeLedger(run), ...sharedLedgers(run, plan)].find((ledger) => {
    const claim = run.claims.get(ledger);
    return claim?.visit === run.visit && (claim.want ?? claim.refusal) !== undefined;
  });
}

function change(decision: Decision, ledger: string, claim: Claim | undefined): void {
  decision.emit({ type: "claimChanged", note: true, ledger, claim });
}

/** Without what belongs to an earlier visit, or to a run that is not going on. */
function current(run: Run, claim: Claim | undefined): Claim {
  if (claim?.visit === run.visit && !run.end && !run.paused) return claim;
  return { visit: run.visit, stated: claim?.stated, answered: claim?.answered };
}

/** Takes as many permits from each ledger as all have given, up to `count`. If that is none, it asks for some. */
export function takePermits(decision: Decision, needs: readonly Need[], count: number): number {
  const claims = needs.map((need) => ({
    ...need,
    claim: current(decision.run, decision.run.claims.get(need.ledger)),
  }));
  let taken = count;
  for (const { ledger, each, claim } of claims) {
    const { spare, want, refusal } = claim;
    if (spare && spare.each.cost >= each.cost && spare.each.runs >= each.runs) {
      taken = Math.min(taken, spare.count);
      continue;
    }
    if (!want && !refusal)
      change(decision, ledger, { ...claim, spare: undefined, want: { each, count: taken } });
    return 0;
  }
  for (const { ledger, claim } of claims) {
    const spare =
      claim.spare && claim.spare.count > taken
        ? { ...claim.spare, count: claim.spare.count - taken }
        : undefined;
    change(decision, ledger, { ...claim, spare });
  }
  return taken;
}

export interface Permit extends LedgerAnswer {
  readonly kind: "permit";
  readonly ledger: string;
}

/** Answers whether the ledger must remember the run. */
export function permit(decision: Decision, command: Permit): boolean {
  takeAnswer(decision, command);
  const { stated, answered } = decision.run.claims.get(command.ledger) ?? {};
  return stated !== undefined && (!answered || stated.want !== undefined || !isNothing(stated.held));
}

function takeAnswer(decision: Decision, { ledger, serial, granted, refusal }: Permit): void {
  const claim = decision.run.claims.get(ledger);
  if (claim?.stated?.serial !== serial) return;
  const { stated } = claim;
  if (stated.want && (granted ?? refusal)) {
    const untilMs = decision.nowMs + SPARE_MS;
    const spare = granted ? { each: stated.want.each, count: granted, untilMs } : undefined;
    const held = plus(stated.held, stated.want.each, granted ?? 0);
    // A refusal of what an earlier visit wanted says nothing of this visit's want.
    const asked = JSON.stringify(claim.want) === JSON.stringify(stated.want);
    const outcome = asked ? { want: undefined, spare, refusal } : {};
    change(decision, ledger, {
      ...claim,
      ...outcome,
      answered: true,
      stated: { ...stated, held, want: undefined },
    });
    for (const [other, kept] of decision.run.claims.toArray()) {
      if (other < ledger && kept.spare)
        change(decision, other, { ...kept, spare: { ...kept.spare, untilMs } });
    }
  } else if (!claim.answered) change(decision, ledger, { ...claim, answered: true });
}

/** Permits are kept for as long as the run waits for a later ledger's. */
function spareEndMs(run: Run, ledger: string, { spare }: Claim): number {
  if (!spare) return Infinity;
  return run.claims.toArray().some(([other, { want }]) => other > ledger && want) ? Infinity : spare.untilMs;
}

export function claimsWakeMs(run: Run): number {
  return run.claims.reduce(
    (soonest, [ledger, claim]) => Math.min(soonest, spareEndMs(run, ledger, claim)),
    Infinity,
  );
}

function inFlight(run: Run, ledger: string): Amount {
  const { work } = run;
  const { task, tasks } = stepOf(run);
  if (!work || !task) return NOTHING;
  if (ledger === treeLedger(run)) return { ...NOTHING, cost: countsTreeCost(run) ? work.reservedCost : 0 };
  const covers = (plan: TaskPlan | undefined): boolean => !!plan && sharedLedgers(run, plan).includes(ledger);
  if (!tasks) return covers(task) ? { tasks: work.leases.size, cost: work.reservedCost, runs: 0 } : NOTHING;
  return work.leases.reduce(
    (sum, [item, { cost }]) => (covers(taskOf(run, item)) ? plus(sum, { tasks: 1, cost, runs: 0 }) : sum),
    NOTHING,
  );
}

function statementOf(run: Run, ledger: string, { spare, want, stated }: Claim): Statement {
  const held = plus(inFlight(run, ledger), spare?.each ?? NOTHING, spare?.count);
  const rank =
    String(2 ** 31 - run.plan.priority).padStart(10, "0") + String(run.origin.createdUs).padStart(17, "0");
  const statement = { member: run.id, serial: stated?.serial ?? 0, rank, spent: NOTHING, held, want };
  if (ledger !== treeLedger(run)) return statement;
  const spent = { tasks: 0, cost: countsTreeCost(run) ? run.costUnits : 0, runs: run.startedRuns };
  const { maxTreeCostUnits, maxTreeRuns } = run.limits;
  return { ...statement, spent, accounts: accountsOf(run), limits: { maxTreeCostUnits, maxTreeRuns } };
}

/** Fails the run if a ledger has refused it and nothing in flight may yet make that moot. */
export function heedRefusals(decision: Decision): void {
  const { run } = decision;
  if (run.work && run.work.leases.size > 0) return;
  decision.fail(run.claims.valuesArray().find((claim) => current(run, claim).refusal)?.refusal);
}

/** Makes a new statement wherever the last one is answered and no longer true. */
export function restateClaims(decision: Decision): void {
  // A task that is planned to cost nothing asks for no permit, but may report a cost.
  if (decision.run.costUnits > 0 && countsTreeCost(decision.run)) {
    const tree = treeLedger(decision.run);
    if (!decision.run.claims.has(tree)) change(decision, tree, { visit: decision.run.visit });
  }
  if (decision.run.claims.size === 0) return;
  for (const [ledger, before] of decision.run.claims.toArray()) {
    const { run } = decision;
    let claim = before.want || before.spare || before.refusal ? current(run, before) : before;
    if (spareEndMs(run, ledger, claim) <= decision.nowMs) claim = { ...claim, spare: undefined };
    if (!claim.stated || claim.answered) {
      const statement = statementOf(run, ledger, claim);
      if (JSON.stringify(statement) !== JSON.stringify(claim.stated)) {
        claim = { ...claim, answered: false, stated: { ...statement, serial: run.serial + 1 } };
      } else if (!statement.accounts && isNothing(statement.held) && !claim.want && !claim.refusal) {
        change(decision, ledger, undefined);
        continue;
      }
    }
    if (claim !== before) change(decision, ledger, claim);
  }
}
