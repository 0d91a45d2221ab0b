import type { Appliers } from "../apply.js";
import { RESULTS_TO_TRUST, type Seen, UNSEEN } from "../cost.js";
import type { Limits } from "../limits.js";
import type { Draft } from "../run.js";
import { type Tree, treeOf } from "../tree.js";
import {
  type Amount,
  type Caps,
  holding,
  type LedgerAnswer,
  NOTHING,
  plus,
  plusPriced,
  type Priced,
  type Statement,
} from "./permits.js";

// A ledger's size does not grow with its members. It forgets those that neither hold nor want anything, and keeps
// only the front of its line in memory: the rest is paged out, into its own journal.

/** The one account of a shared limit. */
export const SHARED = "";

export interface Account {
  readonly limits: Limits;
  readonly spent: Amount;
  readonly held: Amount;
  readonly priced?: readonly Priced[] | undefined;
}

export interface Entry {
  /** With a grant moved from its want to what it holds. */
  readonly statement: Statement;
  readonly answer: LedgerAnswer;
  /** Its key in `idle`. */
  readonly idleAt?: number;
}

/** Members that stand in line, and are named only in a linePaged event. */
export interface Page {
  readonly page: number;
  /** Of the event's commit. */
  readonly timeMs: number;
  readonly size: number;
}

export interface Ledger {
  readonly entries: Tree<string, Entry>;
  readonly accounts: Tree<string, Account>;
  /** The members that want something, by `placeOf`. */
  readonly line: Tree<string, string>;
  /** By the place of their first member. */
  readonly pages: Tree<string, Page>;
  /** The members that have yet to commit their answer. */
  readonly unheard: Tree<string, true>;
  /** The members of a tree that hold and want nothing, by the ledger's serial when they came to that. */
  readonly idle: Tree<number, string>;
  /** Every member that is forgotten had committed its last answer by this serial. */
  readonly forgottenUpTo: number;
  /** How many accounts below the root have members besides their own run. Those cannot be forgotten. */
  readonly branches: number;
  /** What the members of a tree have seen tasks cost, by the key of their price. */
  readonly seen: Tree<string, Seen>;
  readonly caps: Caps;
  readonly capsCheckedMs: number;
  /** The caps were read from the database after the ledger was stored, so it will be told of any later change. */
  readonly capsConfirmed: boolean;
  /** Permits under a rate accrue from this time on. */
  readonly rateFromMs: number;
  readonly changedMs: number;
}

export const EMPTY_LEDGER: Ledger = {
  entries: treeOf(),
  accounts: treeOf(),
  line: treeOf(),
  pages: treeOf(),
  unheard: treeOf(),
  idle: treeOf(),
  forgottenUpTo: 0,
  branches: 0,
  seen: treeOf(),
  caps: {},
  capsCheckedMs: 0,
  capsConfirmed: false,
  rateFromMs: 0,
  changedMs: 0,
};

export const EMPTY_ACCOUNT: Account = { limits: {}, spent: NOTHING, held: NOTHING };

export function placeOf({ rank, member }: Statement): string {
  return rank + member;
}

/** How many runs stand in line. Some on its pages may have left it. */
export function waitingIn({ line, pages }: Ledger): number {
  return pages.reduce((sum, [, { size }]) => sum + size, line.size);
}

/** The key of the page whose turn has come, if any has. */
export function pageToRecall({ line, pages }: Ledger): string | undefined {
  const [first, paged] = [line.minKey(), pages.minKey()];
  return paged !== undefined && (first === undefined || paged < first) ? paged : undefined;
}

/** Whether the member has an account of its own below the root's. */
export function hasOwnAccount({ member, accounts = [] }: Statement): boolean {
  return accounts.length > 1 && accounts.at(-1) === member;
}

/** What the accounts already have of the member's spending. */
export function spentSoFar({ entries }: Ledger, { member, spentBefore = NOTHING }: Statement): Amount {
  return entries.get(member)?.statement.spent ?? spentBefore;
}

type LedgerDraft = { -readonly [Field in keyof Ledger]: Ledger[Field] };

function edit(run: Draft, changedMs: number): LedgerDraft {
  return (run.ledger = { ...(run.ledger ?? EMPTY_LEDGER), changedMs });
}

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
    const account = ledger.accounts.get(id) ?? EMPTY_ACCOUNT;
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

export const ledgerAppliers = {
  capsChecked(run, { caps, confirmed = false }, timeMs): void {
    Object.assign(edit(run, timeMs), { caps, capsCheckedMs: timeMs, capsConfirmed: confirmed });
  },

  statementFiled(run, { statement, breach }, timeMs): void {
    const ledger = edit(run, timeMs);
    bookSpending(ledger, statement);
    learn(ledger, statement);
    replace(ledger, statement.member, {
      statement,
      answer: { serial: statement.serial, filing: ++run.serial, breach },
    });
  },

  wantAnswered(run, { member, granted, refusal, rateFromMs }, timeMs): void {
    const ledger = edit(run, timeMs);
    const { statement, answer: filed } = ledger.entries.get(member) ?? {};
    if (!statement?.want || !filed) throw new Error(`an event answers run ${member}, which wants nothing`);
    replace(ledger, member, {
      statement: { ...holding(statement, statement.want, granted ?? 0), want: undefined },
      answer: { ...filed, granted, refusal },
    });
    ledger.rateFromMs = rateFromMs ?? ledger.rateFromMs;
  },

  answerHeard(run, { member, leaves, idles }, timeMs): void {
    const ledger = edit(run, timeMs);
    if (leaves) replace(ledger, member, undefined);
    else ledger.unheard = ledger.unheard.without(member);
    const entry = idles && ledger.entries.get(member);
    if (!entry) return;
    ledger.entries = ledger.entries.with(member, { ...entry, idleAt: ++run.serial }, true);
    ledger.idle = ledger.idle.with(run.serial, member, true);
  },

  idleForgotten(run, { count }, timeMs): void {
    const ledger = edit(run, timeMs);
    for (const [idleAt, member] of ledger.idle.toArray(count)) forget(ledger, member, idleAt);
  },

  linePaged(run, { page, members }, timeMs): void {
    const ledger = edit(run, timeMs);
    const first = ledger.entries.get(members[0] ?? "")?.statement;
    if (!first) throw new Error("an event pages out a member that the ledger does not have");
    ledger.pages = ledger.pages.with(
      `${placeOf(first)}:${String(page)}`,
      { page, timeMs, size: members.length },
      true,
    );
    run.serial = page;
    for (const member of members) forget(ledger, member, page);
  },

  pageRecalled(run, { key }, timeMs): void {
    const ledger = edit(run, timeMs);
    ledger.pages = ledger.pages.without(key);
  },
} satisfies Partial<Appliers>;
