import { FailureReason } from "@weir/sdk/proto";
import { ADDRESS_LENGTH, RUN_ID_LENGTH } from "../engine/ids.js";
import { confirmationOf, expiryOf, heldCostOf, LEDGER_PLAN } from "../engine/permits/granting.js";
import {
  EMPTY_ACCOUNT,
  EMPTY_LEDGER,
  type Ledger,
  type Page,
  pageToRecall,
  spentSoFar,
} from "../engine/permits/ledger.js";
import {
  type LedgerAnswer,
  ledgerName,
  NOTHING,
  plus,
  scopeOf,
  type Statement,
} from "../engine/permits/permits.js";
import { hasTreeLimit, treeLedger } from "../engine/permits/tree-budget.js";
import type { Run } from "../engine/run.js";
import type { Context } from "./context.js";
import type { Head } from "./head.js";
import { byId, ignoreNotFound, refOf } from "./jobs.js";
import { bodyOf } from "./journal.js";
import { inPages } from "./pages.js";
import type { Runs } from "./runs.js";
import { identityOf, labelsOf, ledgerRef, LEDGERS, type SharedLimits } from "./shared-limits.js";
import { commitsSince } from "./trimming.js";

export interface TreeUsage {
  readonly costUnits: number;
  readonly reservedCostUnits: number;
  readonly runs: number;
}

/** The limits went with the root, so a new ledger would allow anything. */
function withoutRoot(answer: LedgerAnswer, rootId: string): LedgerAnswer {
  if (!answer.granted) return answer;
  const message = `the root of its tree, run ${rootId}, was deleted, and the tree's budget with it; dispatch a new run`;
  return { ...answer, granted: undefined, refusal: { reason: FailureReason.INVALID_STATE, message } };
}

/** Carries statements to ledgers and their answers back, for tree budgets and shared limits. */
export class Ledgers {
  constructor(
    private readonly context: Context,
    private readonly runs: Runs,
    private readonly limits: SharedLimits,
  ) {}

  async read(namespace: string, name: string): Promise<Ledger> {
    return (await this.runs.read(ledgerRef(namespace, name)))?.run.ledger ?? EMPTY_LEDGER;
  }

  /** Undefined unless the run has a tree limit. */
  async treeUsage(run: Run): Promise<TreeUsage | undefined> {
    if (!hasTreeLimit(run)) return undefined;
    const name = treeLedger(run);
    const ledger = await this.read(run.origin.namespace, name);
    const account = ledger.accounts.get(run.id);
    const { stated, answered } = run.claims.get(name) ?? {};
    // Its own share is known better here than in the ledger.
    const own = stated && spentSoFar(ledger, answered ? { ...stated, spentBefore: stated.spent } : stated);
    const others = account ? plus(account.spent, own ?? NOTHING, -1) : NOTHING;
    return {
      costUnits: others.cost + run.costUnits,
      reservedCostUnits: heldCostOf(ledger, account ?? EMPTY_ACCOUNT),
      runs: 1 + others.runs + run.startedRuns,
    };
  }

  /** The member's side. */
  async fileStatements(member: Run): Promise<void> {
    const filings = member.claims.toArray().map(async ([name, { stated, answered }]) => {
      if (answered || !stated) return;
      for (let asOf = await this.file(member, name, stated); asOf !== undefined;) {
        const claim = (await this.runs.read(refOf(member)))?.run.claims.get(name);
        if (claim?.stated?.serial !== stated.serial || claim.answered) return;
        asOf = await this.file(member, name, stated, asOf);
      }
    });
    await Promise.all(filings);
  }

  /** The ledger's side. */
  async deliverAnswers(run: Run): Promise<void> {
    const { unheard, entries } = run.ledger ?? EMPTY_LEDGER;
    const ledger = identityOf(run).name;
    const { kind, name } = scopeOf(ledger);
    // A late statement brings back the ledger of a deleted tree. It answers, and then goes again.
    const orphaned = kind === "tree" && !(await this.runs.read(byId(undefined, name)));
    await inPages(unheard.keysArray(), async (member) => {
      const answer = entries.get(member)?.answer;
      if (!answer) return undefined;
      const done = await this.runs
        .submit(byId(undefined, member), {
          kind: "permit",
          ledger,
          ...(orphaned ? withoutRoot(answer, name) : answer),
        })
        .catch(ignoreNotFound);
      if (!orphaned)
        await this.runs.submit(refOf(run), { kind: "heard", member, answer, known: done?.answer ?? false });
      return done?.head.run;
    });
    const head = orphaned && (await this.runs.read(refOf(run)));
    if (head) await this.runs.delete(head);
  }

  /** Has the members of the page whose turn has come say again what they want. */
  async recall(run: Run): Promise<void> {
    const head = await this.runs.read(refOf(run));
    const ledger = head?.run.ledger ?? EMPTY_LEDGER;
    const key = pageToRecall(ledger) ?? "";
    const page = ledger.pages.get(key);
    if (!head || !page) return;
    const command = { kind: "recall", ledger: identityOf(run).name } as const;
    await inPages(await this.membersOn(head, page), async (member) => {
      const done = await this.runs.submit(byId(undefined, member), command).catch(ignoreNotFound);
      // They must be back before the page goes, or runs behind them would be served first.
      if (done) await this.fileStatements(done.head.run);
      return done?.head.run;
    });
    await this.runs.submit(refOf(run), { kind: "recalled", key });
  }

  /** Lets time pass for a ledger. */
  async tick(run: Run): Promise<void> {
    const ledger = run.ledger ?? EMPTY_LEDGER;
    const nowMs = this.context.clock.nowMs();
    if (expiryOf(ledger) > nowMs) {
      await this.limits.tell(refOf(run), confirmationOf(ledger) <= nowMs);
      return;
    }
    const head = await this.runs.read(refOf(run));
    if (head?.run.ledger && expiryOf(head.run.ledger) <= nowMs) await this.runs.delete(head);
  }

  /** Deletes the ledger of the tree that this deleted run was the root of, if there is one. */
  async deleteTree(namespace: string, rootId: string): Promise<void> {
    const ref = ledgerRef(namespace, ledgerName({ kind: "tree", name: rootId, value: "" }));
    for (let head; (head = await this.runs.read(ref)) && !(await this.runs.delete(head)););
  }

  private async membersOn(head: Head, { page, timeMs }: Page): Promise<readonly string[]> {
    for await (const commit of commitsSince(this.context, head, timeMs))
      for (const event of bodyOf(commit)[4])
        if (event.type === "linePaged" && event.page === page) return event.members;
    // Another replica has recalled it, and trimmed the journal since.
    return [];
  }

  private async file(
    member: Run,
    name: string,
    statement: Statement,
    asOf?: number,
  ): Promise<number | undefined> {
    const { host, clock } = this.context;
    const { namespace } = member.origin;
    const id = ledgerRef(namespace, name).address + host.randomHex(RUN_ID_LENGTH - ADDRESS_LENGTH);
    const origin = {
      namespace: namespace + LEDGERS,
      key: name,
      createdUs: clock.uniqueUs(),
      labels: labelsOf(name),
      pins: [],
    };
    const command = {
      kind: "file",
      caps: this.limits.capsOf(namespace, name) ?? {},
      statement,
      asOf,
    } as const;
    return (await this.runs.create({ id, plan: LEDGER_PLAN, origin, input: "{}" }, () => command)).answer
      .answer;
  }
}
