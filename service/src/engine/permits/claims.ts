import canonicalize from "canonicalize";
import { type Price, reservationAt, reservedCost } from "../cost.js";
import type { Decision } from "../decision.js";
import type { Failure, Run } from "../run.js";
import { groupValueOf, type TaskPlan } from "../steps/task-plan.js";
import {
  type Amount,
  holding,
  holdsNothing,
  type LedgerAnswer,
  ledgerName,
  NOTHING,
  type Permits,
  plus,
  plusPriced,
  type Statement,
} from "./permits.js";
import { accountsOf, countsTreeCost, treeLedger } from "./tree-budget.js";

/** How long a run keeps permits that no worker uses. */
const SPARE_MS = 1000;
/** The longest that it keeps one ledger's permits while it stands in line at another. */
const LONGEST_HOLD_MS = 300_000;

/** A run's side of its dealings with one ledger. */
export interface Claim {
  /** The visit that the next four belong to. */
  readonly visit: number;
  readonly want?: Permits | undefined;
  readonly spare?: (Permits & { readonly untilMs: number }) | undefined;
  readonly refusal?: Failure | undefined;
  /** How often the run has given permits back because another ledger kept it waiting. */
  readonly yields?: number | undefined;
  /** What the ledger has of this run, or will once it has answered. No other statement is made till then. */
  readonly stated?: Statement;
  readonly answered?: boolean;
}

export interface Need {
  readonly ledger: string;
  readonly each: Amount;
  readonly price?: Price;
}

/** The ledgers of the shared limits that may cover a task. */
export function sharedLedgers({ state }: Run, plan: TaskPlan): string[] {
  const { limitGroup: name, queueLedger } = plan;
  if (!name) return [queueLedger];
  return [ledgerName({ kind: "group", name, value: groupValueOf(state, plan) ?? "" }), queueLedger];
}

/** The ledger whose answer a task waits for, if there is one. */
export function heldBackBy(run: Run, plan: TaskPlan): string | undefined {
  if (run.claims.size === 0) return undefined;
  return [treeLedger(run), ...sharedLedgers(run, plan)].find((ledger) => {
    const claim = run.claims.get(ledger);
    if (claim?.visit !== run.visit) return false;
    // In a parallel step, the tree's permit for one handler is used before another is asked for.
    const { handler } = claim.spare?.price ?? plan;
    return (claim.want ?? claim.refusal) !== undefined || handler !== plan.handler;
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
  const yields = Math.max(0, ...claims.map(({ claim }) => claim.yields ?? 0)) || undefined;
  for (const { ledger, each, price, claim } of claims) {
    const { spare, want, refusal } = claim;
    if (spare && spare.each.cost >= each.cost && spare.each.runs >= each.runs) {
      taken = Math.min(taken, spare.count);
      continue;
    }
    if (!want && !refusal)
      change(decision, ledger, { ...claim, spare: undefined, want: { each, count: taken, price }, yields });
    return 0;
  }
  for (const { ledger, claim } of claims) {
    const spare =
      claim.spare && claim.spare.count > taken
        ? { ...claim.spare, count: claim.spare.count - taken }
        : undefined;
    change(decision, ledger, { ...claim, spare, yields: undefined });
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
  return stated !== undefined && (!answered || stated.want !== undefined || !holdsNothing(stated));
}

function takeAnswer(decision: Decision, { ledger, serial, granted, refusal, breach }: Permit): void {
  const claim = decision.run.claims.get(ledger);
  if (claim?.stated?.serial !== serial) return;
  const { stated } = claim;
  if (stated.want && (granted ?? refusal)) {
    const untilMs = decision.nowMs + SPARE_MS;
    const spare = granted ? { ...stated.want, count: granted, untilMs } : undefined;
    // A refusal of what an earlier visit wanted says nothing of this visit's want.
    const asked = JSON.stringify(claim.want) === JSON.stringify(stated.want);
    const outcome = asked ? { want: undefined, spare, refusal } : {};
    change(decision, ledger, {
      ...claim,
      ...outcome,
      answered: true,
      stated: { ...holding(stated, stated.want, granted ?? 0), want: undefined },
    });
    for (const [other, kept] of decision.run.claims.toArray()) {
      if (other !== ledger && kept.spare)
        change(decision, other, { ...kept, spare: { ...kept.spare, untilMs } });
    }
  } else if (!claim.answered) change(decision, ledger, { ...claim, answered: true });
  if (!claim.answered && !decision.ended) decision.fail(breach);
}

/** The ledger has paged the run out of its line, and has room for it again. */
export interface Recall {
  readonly kind: "recall";
  readonly ledger: string;
}

function restated({ serial }: Run, claim: Claim, statement: Statement): Claim {
  const spentBefore = claim.stated?.spent ?? NOTHING;
  return { ...claim, answered: false, stated: { ...statement, spentBefore, serial: serial + 1 } };
}

export function recall(decision: Decision, { ledger }: Recall): void {
  const claim = decision.run.claims.get(ledger);
  if (claim?.answered && claim.stated?.want)
    change(decision, ledger, restated(decision.run, claim, claim.stated));
}

/**
 * A run that kept one limit's permits while it stood in line at another would pass a stop on to all that share the
 * first. So it gives them back at once. Each time that happens it keeps the next ones twice as long, so that it is
 * not passed over for ever where both limits are always full.
 */
function spareEndMs(run: Run, ledger: string, { spare }: Claim): number {
  if (!spare) return Infinity;
  const wanting = run.claims.toArray().find(([other, { want }]) => other !== ledger && want)?.[1];
  if (!wanting) return spare.untilMs;
  const { answered, stated, yields = 0 } = wanting;
  // The other ledger has yet to answer, and may well have room.
  if (!answered || !stated?.want) return Infinity;
  const holdMs = yields === 0 ? 0 : Math.min(SPARE_MS * 2 ** (yields - 1), LONGEST_HOLD_MS);
  return spare.untilMs - SPARE_MS + holdMs;
}

export function claimsWakeMs(run: Run): number {
  return run.claims.reduce(
    (soonest, [ledger, claim]) => Math.min(soonest, spareEndMs(run, ledger, claim)),
    Infinity,
  );
}

function sharedPart({ attempts }: Run, ledger: string): Pick<Statement, "held"> {
  let held = NOTHING;
  for (const { ledgers, price, tasks } of attempts.loads)
    if (ledgers.includes(ledger)) held = plus(held, { tasks: 1, cost: price.cost, runs: 0 }, tasks);
  return { held };
}

function treePart(run: Run): Partial<Statement> {
  const { maxTreeCostUnits, maxTreeRuns } = run.limits;
  const spent = { ...NOTHING, runs: run.startedRuns };
  const part = { spent, accounts: accountsOf(run), limits: { maxTreeCostUnits, maxTreeRuns } };
  if (!countsTreeCost(run)) return part;
  const { loads, seen } = run.attempts;
  const priced = loads.map(({ price, tasks }) => ({
    key: price.key,
    tasks,
    cost: tasks * reservationAt(run, price),
  }));
  return {
    ...part,
    spent: { ...spent, cost: run.costUnits },
    held: { ...NOTHING, cost: reservedCost(run) },
    priced: plusPriced([], priced),
    seen: seen.size > 0 ? seen.toArray() : undefined,
  };
}

function statementOf(run: Run, ledger: string, { spare, want, stated }: Claim): Statement {
  const rank =
    String(2 ** 31 - run.plan.priority).padStart(10, "0") + String(run.origin.createdUs).padStart(17, "0");
  const { serial = 0, spentBefore } = stated ?? {};
  const statement = {
    ...{ member: run.id, serial, rank, spent: NOTHING, spentBefore, held: NOTHING, want },
    ...(ledger === treeLedger(run) ? treePart(run) : sharedPart(run, ledger)),
  };
  return spare ? holding(statement, spare, spare.count) : statement;
}

/** A statement that was read from the journal lacks its unset fields, so they may come in another order. */
function isSame(a: Statement, b: Statement | undefined): boolean {
  return canonicalize(a) === canonicalize(b);
}

/** Fails the run if a ledger has refused it and nothing in flight may yet make that moot. */
export function heedRefusals(decision: Decision): void {
  const { run } = decision;
  if (run.work && run.work.leases.size > 0) return;
  decision.fail(run.claims.valuesArray().find((claim) => current(run, claim).refusal)?.refusal);
}

/** Makes a new statement wherever the last one is answered and no longer true. */
export function restateClaims(decision: Decision): void {
  // A compensation asks for no permit, and a tree limit may be added after tasks have run.
  if (decision.run.costUnits > 0 && countsTreeCost(decision.run)) {
    const tree = treeLedger(decision.run);
    if (!decision.run.claims.has(tree)) change(decision, tree, { visit: decision.run.visit });
  }
  const { run } = decision;
  if (run.claims.size === 0) return;
  const all = run.claims.toArray();
  const lapsed = all.filter(([ledger, claim]) => spareEndMs(run, ledger, claim) <= decision.nowMs);
  for (const [ledger, before] of all) {
    let claim = before.want || before.spare || before.refusal ? current(run, before) : before;
    if (lapsed.some(([name]) => name === ledger)) claim = { ...claim, spare: undefined };
    if (lapsed.length > 0 && claim.want) claim = { ...claim, yields: (claim.yields ?? 0) + 1 };
    if (!claim.stated || claim.answered) {
      const statement = statementOf(run, ledger, claim);
      if (!isSame(statement, claim.stated)) {
        claim = restated(decision.run, claim, statement);
      } else if (!statement.accounts && holdsNothing(statement) && !claim.want && !claim.refusal) {
        change(decision, ledger, undefined);
        continue;
      }
    }
    if (claim !== before) change(decision, ledger, claim);
  }
}
