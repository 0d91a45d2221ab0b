import { type Price, reservationAt, reservedCost } from "../model/cost.js";
import type { Decision } from "../model/decision.js";
import { accountsOf, countsTreeCost, sharedLedgers, treeLedger } from "../model/ledger-names.js";
import {
  type Amount,
  holding,
  holdsNothing,
  type LedgerAnswer,
  type Membership,
  NOTHING,
  plus,
  plusPriced,
  type Statement,
} from "../model/permits.js";
import type { TaskPlan } from "../model/plan.js";
import type { Failure, Run } from "../model/run.js";

/** How long a run keeps permits that no worker uses. */
const SPARE_MS = 1000;
/** The longest that it keeps one ledger's permits while it stands in line at another. */
const LONGEST_HOLD_MS = 300_000;

export interface Need {
  readonly ledger: string;
  readonly each: Amount;
  readonly price?: Price;
  readonly forHandler?: true;
}

/** The ledger whose answer a task waits for, if there is one. */
export function heldBackBy(run: Run, plan: TaskPlan): string | undefined {
  if (run.memberships.size === 0) return undefined;
  return [treeLedger(run), ...sharedLedgers(run, plan)].find((ledger) => {
    const membership = run.memberships.get(ledger);
    if (membership?.visit !== run.visit) return false;
    // In a parallel step, the tree's permit for one handler is used before another is asked for.
    const { handler } = membership.spare?.price ?? plan;
    return (membership.want ?? membership.refusal) !== undefined || handler !== plan.handler;
  });
}

function change(decision: Decision, ledger: string, membership: Membership | undefined): void {
  decision.emit({ type: "claimChanged", note: true, ledger, claim: membership });
}

/** Without what belongs to an earlier visit, or to a run that is not going on. */
function current(run: Run, membership: Membership | undefined): Membership {
  if (membership?.visit === run.visit && !run.end && !run.paused) return membership;
  const { stated, answered, costLimit } = membership ?? {};
  return { visit: run.visit, stated, answered, costLimit };
}

/** Takes as many permits from each ledger as all have given, up to `count`. If that is none, it asks for some. */
export function takePermits(decision: Decision, needs: readonly Need[], count: number): number {
  const memberships = needs.map((need) => ({
    ...need,
    membership: current(decision.run, decision.run.memberships.get(need.ledger)),
  }));
  let taken = count;
  const yields = Math.max(0, ...memberships.map(({ membership }) => membership.yields ?? 0)) || undefined;
  for (const { ledger, each, price, forHandler, membership } of memberships) {
    const { spare, want, refusal } = membership;
    if (spare && spare.each.cost >= each.cost && spare.each.runs >= each.runs) {
      taken = Math.min(taken, spare.count);
      continue;
    }
    // A task that was refused may wait for the handlers in flight to end, so its refusal must not hold up their steps.
    if (!want && (!refusal || forHandler))
      change(decision, ledger, {
        ...membership,
        spare: undefined,
        refusal: undefined,
        want: { each, count: taken, price, forHandler },
        yields,
      });
    return 0;
  }
  for (const { ledger, membership } of memberships) {
    const spare =
      membership.spare && membership.spare.count > taken
        ? { ...membership.spare, count: membership.spare.count - taken }
        : undefined;
    change(decision, ledger, { ...membership, spare, yields: undefined });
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
  const { stated, answered } = decision.run.memberships.get(command.ledger) ?? {};
  return stated !== undefined && (!answered || stated.want !== undefined || !holdsNothing(stated));
}

function takeAnswer(
  decision: Decision,
  { ledger, serial, granted, refusal, breach, costLeft }: Permit,
): void {
  const membership = decision.run.memberships.get(ledger);
  if (membership?.stated?.serial !== serial) return;
  const { stated } = membership;
  if (stated.want && (granted ?? refusal)) {
    const untilMs = decision.nowMs + SPARE_MS;
    const spare = granted ? { ...stated.want, count: granted, untilMs } : undefined;
    // A refusal of what an earlier visit wanted says nothing of this visit's want.
    const asked = JSON.stringify(membership.want) === JSON.stringify(stated.want);
    const refused = refusal && stated.want.forHandler && stated.want;
    const outcome = asked ? { want: undefined, spare, refusal, refused } : {};
    change(decision, ledger, {
      ...membership,
      ...outcome,
      costLimit: costLeft === undefined ? undefined : costLeft + stated.spent.cost,
      answered: true,
      stated: { ...holding(stated, stated.want, granted ?? 0), want: undefined },
    });
    for (const [other, kept] of decision.run.memberships.toArray()) {
      if (other !== ledger && kept.spare)
        change(decision, other, { ...kept, spare: { ...kept.spare, untilMs } });
    }
  } else if (!membership.answered) change(decision, ledger, { ...membership, answered: true });
  if (!membership.answered && !decision.ended) decision.fail(breach);
}

/** The ledger has paged the run out of its line, and has room for it again. */
export interface Recall {
  readonly kind: "recall";
  readonly ledger: string;
}

function restated({ serial }: Run, membership: Membership, statement: Statement): Membership {
  const spentBefore = membership.stated?.spent ?? NOTHING;
  return { ...membership, answered: false, stated: { ...statement, spentBefore, serial: serial + 1 } };
}

export function recall(decision: Decision, { ledger }: Recall): void {
  const membership = decision.run.memberships.get(ledger);
  if (membership?.answered && membership.stated?.want)
    change(decision, ledger, restated(decision.run, membership, membership.stated));
}

/**
 * A run that kept one limit's permits while it stood in line at another would pass a stop on to all that share the
 * first. So it gives them back at once. Each time that happens it keeps the next ones twice as long, so that it is
 * not passed over for ever where both limits are always full.
 */
function spareEndMs(run: Run, ledger: string, { spare }: Membership): number {
  if (!spare) return Infinity;
  const wanting = run.memberships.toArray().find(([other, { want }]) => other !== ledger && want)?.[1];
  if (!wanting) return spare.untilMs;
  const { answered, stated, yields = 0 } = wanting;
  // The other ledger has yet to answer, and may well have room.
  if (!answered || !stated?.want) return Infinity;
  const holdMs = yields === 0 ? 0 : Math.min(SPARE_MS * 2 ** (yields - 1), LONGEST_HOLD_MS);
  return spare.untilMs - SPARE_MS + holdMs;
}

export function membershipsWakeMs(run: Run): number {
  return run.memberships.reduce(
    (soonest, [ledger, membership]) => Math.min(soonest, spareEndMs(run, ledger, membership)),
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
  const { maxTreeCostUnits, maxTreeRuns } = run.budget;
  const spent = { ...NOTHING, runs: run.usage.startedRuns };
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
    spent: { ...spent, cost: run.usage.costUnits },
    held: { ...NOTHING, cost: reservedCost(run) },
    priced: plusPriced([], priced),
    seen: seen.size > 0 ? seen.toArray() : undefined,
  };
}

function statementOf(run: Run, ledger: string, { spare, want, stated }: Membership): Statement {
  const rank =
    String(2 ** 31 - run.plan.priority).padStart(10, "0") + String(run.origin.createdUs).padStart(17, "0");
  const { serial = 0, spentBefore } = stated ?? {};
  const statement = {
    ...{ member: run.id, serial, rank, spent: NOTHING, spentBefore, held: NOTHING, want },
    ...(ledger === treeLedger(run) ? treePart(run) : sharedPart(run, ledger)),
  };
  return spare ? holding(statement, spare, spare.count) : statement;
}

/** A statement that was read from the journal lacks its unset fields, so those count as equal to missing ones. */
function isSame(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (typeof a !== "object" || typeof b !== "object" || !a || !b) return false;
  const [one, other] = [a, b] as [Record<string, unknown>, Record<string, unknown>];
  for (const key in one) if (!isSame(one[key], other[key])) return false;
  for (const key in other) if (one[key] === undefined && other[key] !== undefined) return false;
  return true;
}

/** Why the ledger will never meet this need of a handler, if it has said so. */
export function refusalOfNeed(run: Run, { ledger, each }: Need): Failure | undefined {
  const { refusal, refused } = current(run, run.memberships.get(ledger));
  return refused && isSame(refused.each, each) ? refusal : undefined;
}

/** Every step that a refusal was meant for has had it. */
export function dropHandlerRefusals(decision: Decision): void {
  for (const [ledger, membership] of decision.run.memberships.toArray())
    if (membership.refused)
      change(decision, ledger, { ...membership, refusal: undefined, refused: undefined });
}

/** What the run's budget and its tree's leave for further steps, if either has a cost limit. */
export function costLeftOf(run: Run): number | undefined {
  const { maxCostUnits = Infinity, maxTreeCostUnits = Infinity } = run.budget;
  const told = run.memberships.size > 0 ? run.memberships.get(treeLedger(run))?.costLimit : undefined;
  const limit = Math.min(maxCostUnits, maxTreeCostUnits, told ?? Infinity);
  if (limit === Infinity || run.undo.ending) return undefined;
  // What tasks have reserved for themselves gives way to their steps.
  const reserved = run.attempts.loads.reduce(
    (sum, { price, tasks }) => sum + (price.handler ? 0 : tasks * price.cost),
    0,
  );
  return Math.max(0, limit - run.usage.costUnits - reserved);
}

/** Fails the run if a ledger has refused it and nothing in flight may yet make that moot. */
export function heedRefusals(decision: Decision): void {
  const { run } = decision;
  if (run.progress.work && run.progress.work.leases.size > 0) return;
  decision.fail(
    run.memberships.valuesArray().find((membership) => current(run, membership).refusal)?.refusal,
  );
}

/** Makes a new statement wherever the last one is answered and no longer true. */
export function restateMemberships(decision: Decision): void {
  // A compensation asks for no permit, and a tree limit may be added after tasks have run.
  if (decision.run.usage.costUnits > 0 && countsTreeCost(decision.run)) {
    const tree = treeLedger(decision.run);
    if (!decision.run.memberships.has(tree)) change(decision, tree, { visit: decision.run.visit });
  }
  const { run } = decision;
  if (run.memberships.size === 0) return;
  const all = run.memberships.toArray();
  const lapsed = all.filter(([ledger, membership]) => spareEndMs(run, ledger, membership) <= decision.nowMs);
  for (const [ledger, before] of all) {
    let membership = before.want || before.spare || before.refusal ? current(run, before) : before;
    if (lapsed.some(([name]) => name === ledger)) membership = { ...membership, spare: undefined };
    if (lapsed.length > 0 && membership.want)
      membership = { ...membership, yields: (membership.yields ?? 0) + 1 };
    if (!membership.stated || membership.answered) {
      const statement = statementOf(run, ledger, membership);
      if (!isSame(statement, membership.stated)) {
        membership = restated(decision.run, membership, statement);
      } else if (!statement.accounts && holdsNothing(statement) && !membership.want && !membership.refusal) {
        change(decision, ledger, undefined);
        continue;
      }
    }
    if (membership !== before) change(decision, ledger, membership);
  }
}
