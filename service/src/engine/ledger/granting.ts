import { FailureReason } from "@weir/sdk/proto";
import { aboveCeiling, exceeded } from "../model/budget.js";
import { UNSEEN, windowAt } from "../model/cost.js";
import { treeRunsExceeded } from "../model/ledger-names.js";
import { type Amount, type Permits, plus, type Statement } from "../model/permits.js";
import type { Failure } from "../model/run.js";
import { CEILINGS } from "../support/ceilings.js";
import { type Account, EMPTY_ACCOUNT, hasOwnAccount, type Ledger, pageToRecall, SHARED } from "./ledger.js";
import type { LedgerDecision } from "./ledger-events.js";

/** No stored history depends on these, so the simulation shrinks them, to meet with a few runs what takes thousands. */
export const LEDGER_BOUNDS = {
  /** Members in line that stay in memory. */
  line: 4000,
  /** Members that are paged out together. */
  page: 1000,
  /** Members of a tree that are remembered though they hold and want nothing. */
  idle: 1000,
  /** How long the ledger of a shared limit is kept with no members. */
  emptyMs: 60_000,
};

/** By then, every replica has heard of a change to a limit, and none will bring the old one. */
const CONFIRM_CAPS_AFTER_MS = 10_000;
/** A rate makes up for a timer that is this late, and no later. */
const RATE_SLACK_MS = 200;
/** Every filing looks past this many members that wait to learn a cost. The first results end their wait. */
const MOST_PASSED = 32;
const GRANTS_PER_DECISION = 1000;

function fitting(cap: number | undefined, used: number, each: number): number {
  return cap === undefined || each === 0 ? Infinity : Math.floor((cap - used) / each);
}

function inTree(id: string, failure: Failure | undefined): Failure | undefined {
  return failure && { ...failure, message: `in the tree of run ${id}, ${failure.message}` };
}

/** The limit that would be broken if the member spent this much more. */
export function overspendingOf(
  { accounts }: Ledger,
  statement: Statement,
  cost: number,
): Failure | undefined {
  for (const id of statement.accounts ?? []) {
    const { limits, spent } = accounts.get(id) ?? EMPTY_ACCOUNT;
    const failure = inTree(id, exceeded(limits, "maxTreeCostUnits", spent.cost + cost));
    if (failure) return failure;
  }
  return undefined;
}

function costLeftFor({ accounts }: Ledger, statement: Statement): number | undefined {
  const amounts = (statement.accounts ?? []).flatMap((id) => {
    const { limits, spent } = accounts.get(id) ?? EMPTY_ACCOUNT;
    return limits.maxTreeCostUnits === undefined ? [] : [limits.maxTreeCostUnits - spent.cost];
  });
  return amounts.length > 0 ? Math.min(...amounts) : undefined;
}

function overgrowthOf(
  { accounts, branches }: Ledger,
  statement: Statement,
  runs: number,
): Failure | undefined {
  for (const [depth, id] of (statement.accounts ?? []).entries()) {
    const { limits, spent } = accounts.get(id) ?? EMPTY_ACCOUNT;
    const failure = inTree(id, treeRunsExceeded(limits, depth === 0, 1 + spent.runs + runs));
    if (failure) return failure;
  }
  if (!hasOwnAccount(statement) || statement.spent.runs > 0) return undefined;
  const what = "the runs of a tree that have a tree limit of their own and start others";
  return aboveCeiling(what, CEILINGS.treeBranches, branches + 1);
}

/** What each of these permits takes, given all that the ledger's members have seen. */
function worthOf({ seen }: Ledger, { each, price }: Permits): Amount {
  return price ? { ...each, cost: Math.max(each.cost, seen.get(price.key)?.most ?? 0) } : each;
}

/** The cost that an account holds, likewise. */
export function heldCostOf({ seen }: Ledger, { held, priced = [] }: Account): number {
  return priced.reduce(
    (sum, { key, tasks, cost }) => sum + Math.max(0, tasks * (seen.get(key)?.most ?? 0) - cost),
    held.cost,
  );
}

/** Why the want can never be met, whatever those in flight come to. */
function refusalOf(ledger: Ledger, statement: Statement, want: Permits): Failure | undefined {
  const { cost, runs } = worthOf(ledger, want);
  if (cost > (ledger.caps.cost ?? Infinity)) {
    const message = `the task costs ${String(cost)}, but its shared limit allows ${String(ledger.caps.cost)} in flight`;
    return { reason: FailureReason.BUDGET_EXCEEDED, message };
  }
  return runs > 0 ? overgrowthOf(ledger, statement, runs) : overspendingOf(ledger, statement, cost);
}

/** How many more tasks of a cost that is not yet known may be in flight. */
function windowFor({ accounts, seen }: Ledger, statement: Statement): number {
  const price = statement.want?.price;
  const window = price ? windowAt(price, seen.get(price.key) ?? UNSEEN) : Infinity;
  if (window === Infinity) return window;
  const limited = statement.accounts
    ?.map((id) => accounts.get(id))
    .find((each) => each?.limits.maxTreeCostUnits !== undefined);
  return window - (limited?.priced?.find(({ key }) => key === price?.key)?.tasks ?? 0);
}

/** How many permits there is room for, rate aside. */
function roomFor(ledger: Ledger, statement: Statement, want: Permits): number {
  const { accounts, caps } = ledger;
  const each = worthOf(ledger, want);
  const rooms = (statement.accounts ?? [SHARED]).map((id, depth) => {
    const account = accounts.get(id) ?? EMPTY_ACCOUNT;
    const { limits, spent, held } = account;
    const used = plus(spent, { ...held, cost: heldCostOf(ledger, account) });
    const maxRuns = limits.maxTreeRuns ?? (depth === 0 ? CEILINGS.treeRuns : undefined);
    return Math.min(
      fitting(caps.tasks, used.tasks, each.tasks),
      fitting(caps.cost ?? limits.maxTreeCostUnits, used.cost, each.cost),
      fitting(maxRuns, 1 + used.runs, each.runs),
    );
  });
  return Math.min(windowFor(ledger, statement), ...rooms);
}

/** A member that only waits to learn what its handler costs does not hold up those behind it. */
function firstInLine(ledger: Ledger): Statement | undefined {
  if (pageToRecall(ledger)) return undefined;
  let passed = 0;
  for (const member of ledger.line.values()) {
    const statement = ledger.entries.get(member)?.statement;
    if (statement && windowFor(ledger, statement) > 0) return statement;
    if (++passed === MOST_PASSED) break;
  }
  return undefined;
}

/** Strictly in line, so that a costly task is not overtaken for ever. Says whether it answered anyone. */
function answerFirst(decision: LedgerDecision): boolean {
  const { ledger } = decision;
  const statement = firstInLine(ledger);
  if (!statement?.want) return false;
  const { member, want } = statement;
  const refusal = refusalOf(ledger, statement, want);
  let granted = Math.min(want.count, roomFor(ledger, statement, want));
  let rateFromMs: number | undefined;
  if (ledger.caps.tasksPerSecond !== undefined) {
    const gapMs = 1000 / ledger.caps.tasksPerSecond;
    const fromMs = Math.max(ledger.rateFromMs, decision.nowMs - gapMs - RATE_SLACK_MS);
    granted = Math.min(granted, Math.floor((decision.nowMs - fromMs) / gapMs));
    rateFromMs = fromMs + granted * gapMs;
  }
  if (!refusal && granted < 1) return false;
  decision.emit({
    type: "wantAnswered",
    note: true,
    member,
    costLeft: costLeftFor(ledger, statement),
    ...(refusal ? { refusal } : { granted, rateFromMs }),
  });
  return true;
}

function isShared({ accounts }: Ledger): boolean {
  return (accounts.maxKey() ?? SHARED) === SHARED;
}

/** When a ledger has nothing that a new one would lack. That of a tree lasts as long as its root. */
export function expiryOf(ledger: Ledger): number {
  const { entries, pages, caps, changedMs, rateFromMs } = ledger;
  if (entries.size + pages.size > 0 || !isShared(ledger)) return Infinity;
  const rateMs = caps.tasksPerSecond ? rateFromMs + 1000 / caps.tasksPerSecond + RATE_SLACK_MS : 0;
  return Math.ceil(Math.max(changedMs + LEDGER_BOUNDS.emptyMs, rateMs));
}

/** When a ledger that keeps runs waiting must make sure of its limit. It does so once, and is told of changes. */
export function confirmationOf(ledger: Ledger): number {
  const isSure = ledger.capsConfirmed || ledger.line.size === 0 || !isShared(ledger);
  return isSure ? Infinity : ledger.capsCheckedMs + CONFIRM_CAPS_AFTER_MS;
}

function grantOf(ledger: Ledger): number {
  const statement = firstInLine(ledger);
  if (!statement?.want) return Infinity;
  if (refusalOf(ledger, statement, statement.want)) return 0;
  if (roomFor(ledger, statement, statement.want) < 1) return Infinity;
  return Math.floor(ledger.rateFromMs + 1000 / (ledger.caps.tasksPerSecond ?? Infinity)) + 1;
}

export function ledgerWakeMs(ledger: Ledger): number {
  return Math.min(grantOf(ledger), confirmationOf(ledger), expiryOf(ledger));
}

/** Answers those in line for as long as there is room. */
export function serveLine(decision: LedgerDecision): void {
  for (let left = GRANTS_PER_DECISION; left > 0 && answerFirst(decision); left--);
}
