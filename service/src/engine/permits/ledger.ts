import type { Appliers } from "../apply.js";
import type { Limits } from "../limits.js";
import type { Draft } from "../run.js";
import { type Tree, treeOf } from "../tree.js";
import { type Amount, type Caps, type LedgerAnswer, NOTHING, plus, type Statement } from "./permits.js";

/** The one account of a shared limit. */
export const SHARED = "";

export interface Account {
  readonly limits: Limits;
  readonly spent: Amount;
  readonly held: Amount;
}

export interface Entry {
  /** With a grant moved from its want to what it holds. */
  readonly statement: Statement;
  readonly answer: LedgerAnswer;
}

export interface Ledger {
  readonly entries: Tree<string, Entry>;
  readonly accounts: Tree<string, Account>;
  /** The members that want something, by rank. */
  readonly line: Tree<string, string>;
  /** The members that have yet to commit their answer. */
  readonly unheard: Tree<string, true>;
  readonly caps: Caps;
  readonly capsCheckedMs: number;
  /** Permits under a rate accrue from this time on. */
  readonly rateFromMs: number;
}

export const EMPTY_LEDGER: Ledger = {
  entries: treeOf(),
  accounts: treeOf(),
  line: treeOf(),
  unheard: treeOf(),
  caps: {},
  capsCheckedMs: 0,
  rateFromMs: 0,
};

export const EMPTY_ACCOUNT: Account = { limits: {}, spent: NOTHING, held: NOTHING };

type LedgerDraft = { -readonly [Field in keyof Ledger]: Ledger[Field] };

function edit(run: Draft): LedgerDraft {
  return (run.ledger = { ...(run.ledger ?? EMPTY_LEDGER) });
}

function book(ledger: LedgerDraft, statement: Statement, sign: 1 | -1): void {
  const { member, rank, spent, held, want, accounts = [SHARED], limits } = statement;
  for (const id of accounts) {
    const account = ledger.accounts.get(id) ?? EMPTY_ACCOUNT;
    const own = id === member && limits ? limits : account.limits;
    const next = {
      limits: own,
      spent: plus(account.spent, spent, sign),
      held: plus(account.held, held, sign),
    };
    ledger.accounts = ledger.accounts.with(id, next, true);
  }
  if (want)
    ledger.line =
      sign === 1 ? ledger.line.with(rank + member, member, true) : ledger.line.without(rank + member);
}

function replace(ledger: LedgerDraft, member: string, entry: Entry | undefined): void {
  const before = ledger.entries.get(member);
  if (before) book(ledger, before.statement, -1);
  if (entry) book(ledger, entry.statement, 1);
  ledger.entries = entry ? ledger.entries.with(member, entry, true) : ledger.entries.without(member);
  ledger.unheard = entry ? ledger.unheard.with(member, true, true) : ledger.unheard.without(member);
}

export const ledgerAppliers = {
  capsChecked(run, { caps }, timeMs): void {
    Object.assign(edit(run), { caps, capsCheckedMs: timeMs });
  },

  statementFiled(run, { statement }): void {
    replace(edit(run), statement.member, {
      statement,
      answer: { serial: statement.serial, filing: ++run.serial },
    });
  },

  wantAnswered(run, { member, granted, refusal, rateFromMs }): void {
    const ledger = edit(run);
    const { statement, answer: filed } = ledger.entries.get(member) ?? {};
    if (!statement?.want || !filed) throw new Error(`an event answers run ${member}, which wants nothing`);
    const held = plus(statement.held, statement.want.each, granted ?? 0);
    const answer = { ...filed, granted, refusal };
    replace(ledger, member, { statement: { ...statement, held, want: undefined }, answer });
    ledger.rateFromMs = rateFromMs ?? ledger.rateFromMs;
  },

  answerHeard(run, { member, leaves }): void {
    const ledger = edit(run);
    if (leaves) replace(ledger, member, undefined);
    else ledger.unheard = ledger.unheard.without(member);
  },
} satisfies Partial<Appliers>;
