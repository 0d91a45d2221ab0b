import { type Caps, holdsNothing, type LedgerAnswer, type Statement } from "../model/permits.js";
import { LEDGER_BOUNDS, overspendingOf } from "./granting.js";
import { type Ledger, spentSoFar } from "./ledger.js";
import type { LedgerDecision } from "./ledger-events.js";

// The commands of a ledger.

/** Brings a ledger its limit as this replica knows it, and perhaps a statement. */
export interface Filing {
  readonly kind: "file";
  readonly caps: Caps;
  /** The caps were read from the database just now. */
  readonly confirms?: boolean;
  readonly statement?: Statement | undefined;
  /** The member was seen to await an answer to this statement after the ledger's serial had got this far. */
  readonly asOf?: number;
}

/**
 * A slow replica may bring a statement that was filed long ago, from a member that is forgotten since, and its
 * spending would count twice. If that could be so, nothing is filed, and the answer is the `asOf` to come back with.
 */
export function file(
  decision: LedgerDecision,
  { caps, confirms, statement, asOf = 0 }: Filing,
): number | undefined {
  const { ledger } = decision;
  // The limit may have changed again since this replica read it. So caps that differ from the ledger's are taken, but count
  // as confirmed only once a later read agrees with them.
  if (ledger.changedMs === 0 || JSON.stringify(caps) !== JSON.stringify(ledger.caps))
    decision.emit({ type: "capsChecked", note: true, caps });
  else if (confirms && !ledger.capsConfirmed)
    decision.emit({ type: "capsChecked", note: true, caps, confirmed: true });
  if (!statement) return undefined;
  const known = ledger.entries.get(statement.member)?.statement;
  if (!known && asOf < ledger.forgottenUpTo) return ledger.serial;
  if (statement.serial <= (known?.serial ?? 0)) return undefined;
  const added = statement.spent.cost - spentSoFar(ledger, statement).cost;
  const breach = added > 0 ? overspendingOf(ledger, statement, added) : undefined;
  decision.emit({ type: "statementFiled", note: true, statement, breach });
  return undefined;
}

/** A member has committed this answer. */
export interface Heard {
  readonly kind: "heard";
  readonly member: string;
  readonly answer: LedgerAnswer;
  /** False if it has no dealings with the ledger: a slow replica filed a statement long since withdrawn. */
  readonly known: boolean;
}

/**
 * A member that holds nothing can be forgotten. In a tree its next statement must say what it had spent before, or that
 * would be counted twice. Statements of format 1 do not say.
 */
function mayForget(statement: Statement): boolean {
  return holdsNothing(statement) && (!statement.accounts || statement.spentBefore !== undefined);
}

/** The last in line that can be paged out, in order. The front stays, as it would be recalled at once. */
function pageOf({ line, entries, unheard }: Ledger): string[] {
  const members: string[] = [];
  let behindFront = line.size - LEDGER_BOUNDS.line;
  for (const [, member] of line.entriesReversed()) {
    if (behindFront-- === 0) break;
    const statement = entries.get(member)?.statement;
    if (statement && mayForget(statement) && !unheard.has(member)) members.push(member);
    if (members.length === LEDGER_BOUNDS.page) break;
  }
  return members.reverse();
}

function shrink(decision: LedgerDecision): void {
  const { ledger } = decision;
  const { serial } = ledger;
  const { idle, line, page } = LEDGER_BOUNDS;
  if (ledger.line.size - ledger.unheard.size >= line + page) {
    const members = pageOf(ledger);
    if (members.length === page) decision.emit({ type: "linePaged", note: true, page: serial + 1, members });
  }
  if (ledger.idle.size >= 2 * idle) decision.emit({ type: "idleForgotten", note: true, count: idle });
}

export function heard(decision: LedgerDecision, { member, answer, known }: Heard): void {
  const { entries, unheard } = decision.ledger;
  const entry = entries.get(member);
  if (!entry || !unheard.has(member) || JSON.stringify(entry.answer) !== JSON.stringify(answer)) return;
  const { statement } = entry;
  const isDone = mayForget(statement) && !statement.want;
  const leaves = !statement.accounts && (!known || isDone);
  decision.emit({ type: "answerHeard", note: true, member, leaves, idles: (isDone && !leaves) || undefined });
  shrink(decision);
}

/** Every member of this page that still waits is back in line. */
export interface Recalled {
  readonly kind: "recalled";
  readonly key: string;
}

export function recalled(decision: LedgerDecision, { key }: Recalled): void {
  if (decision.ledger.pages.has(key)) decision.emit({ type: "pageRecalled", note: true, key });
}
