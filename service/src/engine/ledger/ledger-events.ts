import type { Appliers } from "../model/applier.js";
import { RESULTS_TO_TRUST, UNSEEN } from "../model/cost.js";
import { type Caps, holding, holdsNothing, plus, plusPriced, type Statement } from "../model/permits.js";
import type { Failure } from "../model/run.js";
import {
  EMPTY_ACCOUNT,
  type Entry,
  hasOwnAccount,
  type Ledger,
  placeOf,
  SHARED,
  spentSoFar,
} from "./ledger.js";

/** As JSON, these are part of the stored format, like a run's events. */
export type LedgerEvent =
  | { type: "capsChecked"; note: true; caps: Caps; confirmed?: true }
  | { type: "statementFiled"; note: true; statement: Statement; breach?: Failure }
  | {
      type: "wantAnswered";
      note: true;
      member: string;
      granted?: number;
      refusal?: Failure;
      rateFromMs?: number;
      costLeft?: number | undefined;
    }
  | { type: "answerHeard"; note: true; member: string; leaves: boolean; idles?: true }
  | { type: "idleForgotten"; note: true; count: number }
  | { type: "linePaged"; note: true; page: number; members: readonly string[] }
  | { type: "pageRecalled"; note: true; key: string };

type LedgerDraft = { -readonly [Field in keyof Ledger]: Ledger[Field] };

function bookSpending(ledger: LedgerDraft, statement: Statement): void {
  const { member, spent, accounts = [], limits = {} } = statement;
  const before = spentSoFar(ledger, statement);
  if (hasOwnAccount(statement) && before.runs === 0 && spent.runs > 0) ledger.branches++;
  for (const id of accounts) {
    // An account that is new, or was forgotten with its run, has none of it yet.
    const account = ledger.accounts.get(id);
    const total = account ? plus(plus(account.spent, spent), before, -1) : spent;
    const next = { ...(account ?? EMPTY_ACCOUNT), spent: total, ...(id === member && { limits }) };
    ledger.accounts = ledger.accounts.with(id, next, true);
  }
}

function learn(ledger: LedgerDraft, { member, seen = [] }: Statement): void {
  const earlier = new Map(ledger.entries.get(member)?.statement.seen);
  for (const [key, { most, results }] of seen) {
    const known = ledger.seen.get(key) ?? UNSEEN;
    const all = known.results + results - (earlier.get(key)?.results ?? 0);
    const next = { most: Math.max(known.most, most), results: Math.min(all, RESULTS_TO_TRUST) };
    ledger.seen = ledger.seen.with(key, next, true);
  }
}

function bookHolding(ledger: LedgerDraft, statement: Statement, sign: 1 | -1): void {
  const { member, held, priced, want, accounts = [SHARED] } = statement;
  for (const id of accounts) {
    const known = ledger.accounts.get(id);
    if (known && holdsNothing(statement)) continue;
    const account = known ?? EMPTY_ACCOUNT;
    const next = {
      ...account,
      held: plus(account.held, held, sign),
      priced: plusPriced(account.priced, priced, sign),
    };
    ledger.accounts = ledger.accounts.with(id, next, true);
  }
  const place = placeOf(statement);
  if (want) ledger.line = sign === 1 ? ledger.line.with(place, member, true) : ledger.line.without(place);
}

/** What the member has spent stays in the accounts. */
function replace(ledger: LedgerDraft, member: string, entry: Entry | undefined): void {
  const before = ledger.entries.get(member);
  if (before) bookHolding(ledger, before.statement, -1);
  if (before?.idleAt) ledger.idle = ledger.idle.without(before.idleAt);
  if (entry) bookHolding(ledger, entry.statement, 1);
  ledger.entries = entry ? ledger.entries.with(member, entry, true) : ledger.entries.without(member);
  ledger.unheard = entry ? ledger.unheard.with(member, true, true) : ledger.unheard.without(member);
}

function forget(ledger: LedgerDraft, member: string, upTo: number): void {
  const { statement } = ledger.entries.get(member) ?? {};
  replace(ledger, member, undefined);
  if (statement && hasOwnAccount(statement) && statement.spent.runs === 0)
    ledger.accounts = ledger.accounts.without(member);
  ledger.forgottenUpTo = Math.max(ledger.forgottenUpTo, upTo);
}

const APPLIERS: Appliers<LedgerEvent, LedgerDraft> = {
  capsChecked(ledger, { caps, confirmed = false }, timeMs) {
    Object.assign(ledger, { caps, capsCheckedMs: timeMs, capsConfirmed: confirmed });
  },

  statementFiled(ledger, { statement, breach }) {
    bookSpending(ledger, statement);
    learn(ledger, statement);
    replace(ledger, statement.member, {
      statement,
      answer: { serial: statement.serial, filing: ++ledger.serial, breach },
    });
  },

  wantAnswered(ledger, { member, granted, refusal, rateFromMs, costLeft }) {
    const { statement, answer: filed } = ledger.entries.get(member) ?? {};
    if (!statement?.want || !filed) throw new Error(`an event answers run ${member}, which wants nothing`);
    replace(ledger, member, {
      statement: { ...holding(statement, statement.want, granted ?? 0), want: undefined },
      answer: { ...filed, granted, refusal, costLeft },
    });
    ledger.rateFromMs = rateFromMs ?? ledger.rateFromMs;
  },

  answerHeard(ledger, { member, leaves, idles }) {
    if (leaves) replace(ledger, member, undefined);
    else ledger.unheard = ledger.unheard.without(member);
    const entry = idles && ledger.entries.get(member);
    if (!entry) return;
    ledger.entries = ledger.entries.with(member, { ...entry, idleAt: ++ledger.serial }, true);
    ledger.idle = ledger.idle.with(ledger.serial, member, true);
  },

  idleForgotten(ledger, { count }) {
    for (const [idleAt, member] of ledger.idle.toArray(count)) forget(ledger, member, idleAt);
  },

  linePaged(ledger, { page, members }, timeMs) {
    const first = ledger.entries.get(members[0] ?? "")?.statement;
    if (!first) throw new Error("an event pages out a member that the ledger does not have");
    ledger.pages = ledger.pages.with(
      `${placeOf(first)}:${String(page)}`,
      { page, timeMs, size: members.length },
      true,
    );
    ledger.serial = page;
    for (const member of members) forget(ledger, member, page);
  },

  pageRecalled(ledger, { key }) {
    ledger.pages = ledger.pages.without(key);
  },
};

export const LEDGER_EVENT_TYPES = Object.keys(APPLIERS);

export function applyToLedger(ledger: Ledger, event: LedgerEvent, timeMs: number): Ledger {
  const draft: LedgerDraft = { ...ledger, changedMs: timeMs };
  (APPLIERS[event.type] as (ledger: LedgerDraft, event: LedgerEvent, timeMs: number) => void)(
    draft,
    event,
    timeMs,
  );
  return draft;
}

/** The events that one command causes in a ledger, each applied as it is emitted. */
export class LedgerDecision {
  readonly events: LedgerEvent[] = [];

  constructor(
    public ledger: Ledger,
    readonly nowMs: number,
  ) {}

  emit(event: LedgerEvent): void {
    this.ledger = applyToLedger(this.ledger, event, this.nowMs);
    this.events.push(event);
  }
}
