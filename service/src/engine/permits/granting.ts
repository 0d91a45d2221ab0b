import { FailureReason, RunStatus } from "@weir/sdk/proto";
import type { Decision } from "../decision.js";
import { exceeded } from "../limits.js";
import type { Plan } from "../plan.js";
import type { Failure } from "../run.js";
import { CEILINGS } from "../ceilings.js";
import { firstOf } from "../tree.js";
import { EMPTY_ACCOUNT, EMPTY_LEDGER, type Ledger, SHARED } from "./ledger.js";
import { type Amount, type Caps, isNothing, type LedgerAnswer, plus, type Statement } from "./permits.js";
import { treeRunsExceeded } from "./tree-budget.js";

/** How often a ledger that keeps runs waiting looks whether its limit was changed. */
const CAPS_EVERY_MS = 10_000;
/** A rate makes up for a timer that is this late, and no later. */
const RATE_SLACK_MS = 200;
const GRANTS_PER_DECISION = 1000;

function fitting(cap: number | undefined, used: number, each: number): number {
  return cap === undefined || each === 0 ? Infinity : Math.floor((cap - used) / each);
}

/** Why the want can never be met, whatever those in flight come to. */
function refusalOf({ accounts, caps }: Ledger, statement: Statement, each: Amount): Failure | undefined {
  if (each.cost > (caps.cost ?? Infinity)) {
    const message = `the task costs ${String(each.cost)}, but its shared limit allows ${String(caps.cost)} in flight`;
    return { reason: FailureReason.BUDGET_EXCEEDED, message };
  }
  for (const [depth, id] of (statement.accounts ?? []).entries()) {
    const { limits, spent } = accounts.get(id) ?? EMPTY_ACCOUNT;
    const failure =
      (each.cost > 0 ? exceeded(limits, "maxTreeCostUnits", spent.cost + each.cost) : undefined) ??
      (each.runs > 0 ? treeRunsExceeded(limits, depth === 0, 1 + spent.runs + each.runs) : undefined);
    if (failure) return { ...failure, message: `in the tree of run ${id}, ${failure.message}` };
  }
  return undefined;
}

/** How many permits there is room for, rate aside. */
function roomFor({ accounts, caps }: Ledger, statement: Statement, each: Amount): number {
  const rooms = (statement.accounts ?? [SHARED]).map((id, depth) => {
    const { limits, spent, held } = accounts.get(id) ?? EMPTY_ACCOUNT;
    const used = plus(spent, held);
    const maxRuns = limits.maxTreeRuns ?? (depth === 0 ? CEILINGS.treeRuns : undefined);
    return Math.min(
      fitting(caps.tasks, used.tasks, each.tasks),
      fitting(caps.cost ?? limits.maxTreeCostUnits, used.cost, each.cost),
      fitting(maxRuns, 1 + used.runs, each.runs),
    );
  });
  return Math.min(...rooms);
}

function firstInLine({ line, entries }: Ledger): Statement | undefined {
  return entries.get(firstOf(line) ?? "")?.statement;
}

/** Strictly in line, so that a costly task is not overtaken for ever. Says whether it answered anyone. */
function answerFirst(decision: Decision, ledger: Ledger): boolean {
  const statement = firstInLine(ledger);
  if (!statement?.want) return false;
  const { member, want } = statement;
  const refusal = refusalOf(ledger, statement, want.each);
  let granted = Math.min(want.count, roomFor(ledger, statement, want.each));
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
    ...(refusal ? { refusal } : { granted, rateFromMs }),
  });
  return true;
}

export function ledgerWakeMs(ledger: Ledger): number {
  const statement = firstInLine(ledger);
  if (!statement?.want) return Infinity;
  const { each } = statement.want;
  if (refusalOf(ledger, statement, each)) return 0;
  const { tasksPerSecond = Infinity } = ledger.caps;
  const grantMs =
    roomFor(ledger, statement, each) >= 1
      ? Math.floor(ledger.rateFromMs + 1000 / tasksPerSecond) + 1
      : Infinity;
  return Math.min(grantMs, statement.accounts ? Infinity : ledger.capsCheckedMs + CAPS_EVERY_MS);
}

/** The definition of every ledger. Its status keeps it out of lists. */
export const LEDGER_PLAN: Plan = {
  name: "ledger",
  version: "",
  hash: "ledger",
  canonicalJson: "",
  limits: {},
  priority: 0,
  needs: { workflows: [], runs: [] },
  steps: [
    {
      name: "ledger",
      status: RunStatus.UNSPECIFIED,
      advance(decision): void {
        for (let left = GRANTS_PER_DECISION; left > 0; left--) {
          if (!answerFirst(decision, decision.run.ledger ?? EMPTY_LEDGER)) return;
        }
      },
    },
  ],
};

/** Brings a ledger its limit as it now stands, and perhaps a statement. */
export interface File {
  readonly kind: "file";
  readonly caps: Caps;
  readonly statement?: Statement;
}

export function file(decision: Decision, { caps, statement }: File): void {
  const ledger = decision.run.ledger ?? EMPTY_LEDGER;
  const isOld = ledger.capsCheckedMs + CAPS_EVERY_MS <= decision.nowMs;
  if (isOld || JSON.stringify(caps) !== JSON.stringify(ledger.caps))
    decision.emit({ type: "capsChecked", note: true, caps });
  if (statement && statement.serial > (ledger.entries.get(statement.member)?.statement.serial ?? 0)) {
    decision.emit({ type: "statementFiled", note: true, statement });
  }
}

/** A member has committed this answer. */
export interface Heard {
  readonly kind: "heard";
  readonly member: string;
  readonly answer: LedgerAnswer;
  /** False if it has no dealings with the ledger: a slow replica filed a statement long since withdrawn. */
  readonly known: boolean;
}

export function heard(decision: Decision, { member, answer, known }: Heard): void {
  const { entries, unheard } = decision.run.ledger ?? EMPTY_LEDGER;
  const entry = entries.get(member);
  if (!entry || !unheard.has(member) || JSON.stringify(entry.answer) !== JSON.stringify(answer)) return;
  const { accounts, held, want } = entry.statement;
  // A tree remembers what each member has spent. A shared limit forgets those that hold nothing.
  const leaves = !accounts && (!known || (isNothing(held) && !want));
  decision.emit({ type: "answerHeard", note: true, member, leaves });
}
