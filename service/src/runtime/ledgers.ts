import { ADDRESS_LENGTH, RUN_ID_LENGTH } from "../engine/ids.js";
import { LEDGER_PLAN } from "../engine/permits/granting.js";
import { EMPTY_ACCOUNT, EMPTY_LEDGER, type Ledger } from "../engine/permits/ledger.js";
import {
  type Caps,
  ledgerName,
  plus,
  type Scope,
  scopeOf,
  type Statement,
} from "../engine/permits/permits.js";
import { hasTreeLimit, treeLedger } from "../engine/permits/tree-budget.js";
import type { Run } from "../engine/run.js";
import type { Context } from "./context.js";
import { runBytes } from "./head.js";
import { byId, byKey, ignoreNotFound, refOf, type RunRef } from "./jobs.js";
import { inPages } from "./pages.js";
import type { Runs } from "./runs.js";
import type { Settings } from "./settings.js";

const LIMIT = "limit";
/** No caller can name a namespace that ends like this. */
const LEDGERS = "/ledgers";

export interface TreeUsage {
  readonly costUnits: number;
  readonly reservedCostUnits: number;
  readonly runs: number;
}

export function ledgerRef(namespace: string, name: string): RunRef {
  return byKey(namespace + LEDGERS, name);
}

/** Carries statements to ledgers and their answers back, for tree budgets and shared limits. */
export class Ledgers {
  constructor(
    private readonly context: Context,
    private readonly runs: Runs,
    private readonly settings: Settings,
  ) {}

  /** Tells which ledgers have a limit. Undefined if none has, which spares a lease all thought of them. */
  limited(namespace: string): ((ledger: string) => boolean) | undefined {
    return this.settings.of(LIMIT, namespace).size > 0
      ? (ledger): boolean => !!this.capsOf(namespace, ledger)
      : undefined;
  }

  limits(namespace: string): { scope: Scope; caps: Caps }[] {
    return Array.from(this.settings.of<Caps>(LIMIT, namespace), ([name, caps]) => ({
      scope: scopeOf(name),
      caps,
    }));
  }

  /** Without caps, it deletes the limit. The ledgers of a group's values follow when they next look. */
  async setLimit(namespace: string, scope: Scope, caps: Caps | undefined): Promise<void> {
    const name = ledgerName(scope);
    await this.settings.put({ kind: LIMIT, namespace, key: name, value: caps });
    if (await this.runs.read(ledgerRef(namespace, name))) await this.file(namespace, name);
  }

  async read(namespace: string, name: string): Promise<Ledger> {
    return (await this.runs.read(ledgerRef(namespace, name)))?.run.ledger ?? EMPTY_LEDGER;
  }

  /** Undefined unless the run has a tree limit. */
  async treeUsage(run: Run): Promise<TreeUsage | undefined> {
    if (!hasTreeLimit(run)) return undefined;
    const { accounts, entries } = await this.read(run.origin.namespace, treeLedger(run));
    const { spent, held } = accounts.get(run.id) ?? EMPTY_ACCOUNT;
    // Its own share is known better here than in the ledger.
    const others = plus(spent, entries.get(run.id)?.statement.spent ?? EMPTY_ACCOUNT.spent, -1);
    return {
      costUnits: others.cost + run.costUnits,
      reservedCostUnits: held.cost,
      runs: 1 + others.runs + run.startedRuns,
    };
  }

  /** The member's side. */
  async fileStatements(member: Run): Promise<void> {
    const unanswered = member.claims.toArray().filter(([, { answered }]) => !answered);
    await Promise.all(
      unanswered.map(([name, { stated }]) => this.file(member.origin.namespace, name, stated)),
    );
  }

  /** The ledger's side. */
  async deliverAnswers(run: Run): Promise<void> {
    const { unheard, entries } = run.ledger ?? EMPTY_LEDGER;
    const ledger = run.origin.key ?? "";
    const { kind, name } = scopeOf(ledger);
    // A late statement brings back the ledger of a deleted tree. It answers, and then goes again.
    const orphaned = kind === "tree" && !(await this.runs.read(byId(undefined, name)));
    await inPages(unheard.keysArray(), async (member) => {
      const answer = entries.get(member)?.answer;
      if (!answer) return 0;
      const done = await this.runs
        .submit(byId(undefined, member), { kind: "permit", ledger, ...answer })
        .catch(ignoreNotFound);
      if (!orphaned)
        await this.runs.submit(refOf(run), { kind: "heard", member, answer, known: done?.answer ?? false });
      return done ? runBytes(done.head.run) : 0;
    });
    const head = orphaned && (await this.runs.read(refOf(run)));
    if (head) await this.runs.delete(head);
  }

  /** Lets time pass for a ledger. */
  tick({ origin }: Run): Promise<void> {
    return this.file(origin.namespace.slice(0, -LEDGERS.length), origin.key ?? "");
  }

  private capsOf(namespace: string, name: string): Caps | undefined {
    const limits = this.settings.of<Caps>(LIMIT, namespace);
    return limits.get(name) ?? limits.get(ledgerName({ ...scopeOf(name), value: "" }));
  }

  private async file(namespace: string, name: string, statement?: Statement): Promise<void> {
    const { host, clock } = this.context;
    const id = ledgerRef(namespace, name).address + host.randomHex(RUN_ID_LENGTH - ADDRESS_LENGTH);
    const origin = {
      namespace: namespace + LEDGERS,
      key: name,
      createdUs: clock.uniqueUs(),
      labels: [],
      pins: [],
    };
    const command = { kind: "file", caps: this.capsOf(namespace, name) ?? {}, statement } as const;
    await this.runs.create({ id, plan: LEDGER_PLAN, origin, input: "{}" }, () => command);
  }
}
