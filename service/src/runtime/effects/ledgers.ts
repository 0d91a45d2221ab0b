import { FailureReason } from "@weir/sdk/proto";
import { confirmationOf, expiryOf, heldCostOf } from "../../engine/ledger/granting.js";
import {
  EMPTY_ACCOUNT,
  EMPTY_LEDGER,
  type Ledger,
  type Page,
  pageToRecall,
  spentSoFar,
} from "../../engine/ledger/ledger.js";
import { hasTreeLimit, treeLedger } from "../../engine/model/ledger-names.js";
import {
  type LedgerAnswer,
  ledgerName,
  NOTHING,
  plus,
  scopeOf,
  type Statement,
} from "../../engine/model/permits.js";
import type { Run } from "../../engine/model/run.js";
import { ADDRESS_LENGTH, RUN_ID_LENGTH } from "../../engine/support/ids.js";
import { bodyOf } from "../commit/body.js";
import { byId, ignoreNotFound, refOf } from "../commit/refs.js";
import type { LedgerRevision } from "../commit/revision.js";
import type { Runs } from "../commit/runs.js";
import { commitsSince } from "../commit/trimming.js";
import type { Context } from "../support/context.js";
import { inPages } from "../support/pages.js";
import { identityOf, labelsOf, ledgerRef, LEDGERS, type SharedLimits } from "./shared-limits.js";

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
    return (await this.runs.read(ledgerRef(namespace, name)))?.ledger ?? EMPTY_LEDGER;
  }

  /** Undefined unless the run has a tree limit. */
  async treeUsage(run: Run): Promise<TreeUsage | undefined> {
    if (!hasTreeLimit(run)) return undefined;
    const name = treeLedger(run);
    const ledger = await this.read(run.origin.namespace, name);
    const account = ledger.accounts.get(run.id);
    const { stated, answered } = run.memberships.get(name) ?? {};
    // Its own share is known better here than in the ledger.
    const own = stated && spentSoFar(ledger, answered ? { ...stated, spentBefore: stated.spent } : stated);
    const others = account ? plus(account.spent, own ?? NOTHING, -1) : NOTHING;
    return {
      costUnits: others.cost + run.usage.costUnits,
      reservedCostUnits: heldCostOf(ledger, account ?? EMPTY_ACCOUNT),
      runs: 1 + others.runs + run.usage.startedRuns,
    };
  }

  /** The member's side. */
  async fileStatements(member: Run): Promise<void> {
    const filings = member.memberships.toArray().map(async ([name, { stated, answered }]) => {
      if (answered || !stated) return;
      for (let asOf = await this.file(member, name, stated); asOf !== undefined;) {
        const claim = (await this.runs.read(refOf(member)))?.run.memberships.get(name);
        if (claim?.stated?.serial !== stated.serial || claim.answered) return;
        asOf = await this.file(member, name, stated, asOf);
      }
    });
    await Promise.all(filings);
  }

  /** The ledger's side. */
  async deliverAnswers(ledger: Ledger): Promise<void> {
    const { unheard, entries } = ledger;
    const { name } = identityOf(ledger);
    const scope = scopeOf(name);
    // A late statement brings back the ledger of a deleted tree. It answers, and then goes again.
    const orphaned = scope.kind === "tree" && !(await this.runs.read(byId(undefined, scope.name)));
    await inPages(unheard.keysArray(), async (member) => {
      const answer = entries.get(member)?.answer;
      if (!answer) return undefined;
      const permit = {
        kind: "permit",
        ledger: name,
        ...(orphaned ? withoutRoot(answer, scope.name) : answer),
      } as const;
      const done = await this.runs.submit(byId(undefined, member), permit).catch(ignoreNotFound);
      const known = done?.answer ?? false;
      if (!orphaned) await this.runs.submitToLedger(refOf(ledger), { kind: "heard", member, answer, known });
      return done?.revision.run;
    });
    const revision = orphaned && (await this.runs.read(refOf(ledger)));
    if (revision) await this.runs.delete(revision);
  }

  /** Has the members of the page whose turn has come say again what they want. */
  async recall(ledger: Ledger): Promise<void> {
    const revision = await this.runs.read(refOf(ledger));
    const key = (revision && pageToRecall(revision.ledger)) ?? "";
    const page = revision?.ledger.pages.get(key);
    if (!revision || !page) return;
    const command = { kind: "recall", ledger: identityOf(ledger).name } as const;
    await inPages(await this.membersOn(revision, page), async (member) => {
      const done = await this.runs.submit(byId(undefined, member), command).catch(ignoreNotFound);
      // They must be back before the page goes, or runs behind them would be served first.
      if (done) await this.fileStatements(done.revision.run);
      return done?.revision.run;
    });
    await this.runs.submitToLedger(refOf(ledger), { kind: "recalled", key });
  }

  /** Lets time pass for a ledger. */
  async tick(ledger: Ledger): Promise<void> {
    const nowMs = this.context.clock.nowMs();
    if (expiryOf(ledger) > nowMs) {
      await this.limits.tell(refOf(ledger), confirmationOf(ledger) <= nowMs);
      return;
    }
    const revision = await this.runs.read(refOf(ledger));
    if (revision && expiryOf(revision.ledger) <= nowMs) await this.runs.delete(revision);
  }

  /** Deletes the ledger of the tree that this deleted run was the root of, if there is one. */
  async deleteTree(namespace: string, rootId: string): Promise<void> {
    const ref = ledgerRef(namespace, ledgerName({ kind: "tree", name: rootId, value: "" }));
    for (let revision; (revision = await this.runs.read(ref)) && !(await this.runs.delete(revision)););
  }

  private async membersOn(revision: LedgerRevision, { page, timeMs }: Page): Promise<readonly string[]> {
    for await (const commit of commitsSince(this.context, revision, timeMs))
      for (const event of bodyOf(commit).events)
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
    const ref = ledgerRef(namespace, name);
    const id = ref.address + host.randomHex(RUN_ID_LENGTH - ADDRESS_LENGTH);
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
    return (await this.runs.submitToLedger(ref, command, { ...EMPTY_LEDGER, id, origin })).answer;
  }
}
