import type { BudgetLimits } from "../model/budget.js";
import type { Seen } from "../model/cost.js";
import {
  type Amount,
  type Caps,
  type LedgerAnswer,
  NOTHING,
  type Priced,
  type Statement,
} from "../model/permits.js";
import type { Origin } from "../model/run.js";
import { type Tree, treeOf } from "../support/tree.js";

// A ledger's size does not grow with its members. It forgets those that neither hold nor want anything, and keeps
// only the front of its line in memory: the rest is paged out, into its own journal.

/** The one account of a shared limit. */
export const SHARED = "";

export interface Account {
  readonly limits: BudgetLimits;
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

/** The fold of a ledger's events. Immutable, as a run is. */
export interface Ledger {
  readonly kind: "ledger";
  readonly id: string;
  readonly origin: Origin;
  /** The last number given to a filing, a page or an idle member. */
  readonly serial: number;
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
  kind: "ledger",
  id: "",
  origin: { namespace: "", createdUs: 0, labels: [], pins: [] },
  serial: 0,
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
