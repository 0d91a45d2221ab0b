import { RunStatus } from "@weir/sdk/proto";
import type { Ledger } from "../../engine/ledger/ledger.js";
import { type Caps, ledgerName, type Scope, scopeOf } from "../../engine/model/permits.js";
import type { ListCursor } from "../../store/store.js";
import type { Settings } from "../catalog/settings.js";
import { byId, byKey, ignoreNotFound, type LedgerRef } from "../commit/refs.js";
import type { Runs } from "../commit/runs.js";
import { type Context, logFailure } from "../support/context.js";
import { inPages } from "../support/pages.js";

const LIMIT = "limit";
/** A change to a group's limit that has yet to reach the ledgers of all its values. */
const CHANGE = "limit change";
/** By then, the replica that made the change has either passed it on or died. */
const TAKE_OVER_CHANGE_AFTER_MS = 10_000;
const PAGE = 500;
/** No caller can name a namespace that ends like this. */
export const LEDGERS = "/ledgers";

interface Change {
  readonly ledger: string;
  readonly timeMs: number;
}

export function ledgerRef(namespace: string, name: string): LedgerRef {
  return { ...byKey(namespace + LEDGERS, name), kind: "ledger" };
}

/** The namespace of a ledger's members, and the name that they know it by. */
export function identityOf({ origin }: Ledger): { namespace: string; name: string } {
  return { namespace: origin.namespace.slice(0, -LEDGERS.length), name: origin.key ?? "" };
}

function wholeOf(name: string): string {
  return ledgerName({ ...scopeOf(name), value: "" });
}

/** Finds the ledgers of all the values of a group. */
export function labelsOf(name: string): [string, string][] {
  return scopeOf(name).kind === "tree" ? [] : [[LIMIT, wholeOf(name)]];
}

/**
 * The limits that operators set on queues and groups. A change is stored and then passed to the ledgers that exist,
 * and a new ledger reads its limit again once it is stored. So no ledger misses a change, and none has to poll.
 */
export class SharedLimits {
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

  all(namespace: string): { scope: Scope; caps: Caps }[] {
    return Array.from(this.settings.of<Caps>(LIMIT, namespace), ([name, caps]) => ({
      scope: scopeOf(name),
      caps,
    }));
  }

  capsOf(namespace: string, name: string): Caps | undefined {
    const limits = this.settings.of<Caps>(LIMIT, namespace);
    return limits.get(name) ?? limits.get(wholeOf(name));
  }

  /** Without caps, it deletes the limit. The ledgers of a group's values follow within moments. */
  async set(namespace: string, scope: Scope, caps: Caps | undefined): Promise<void> {
    const { context, settings } = this;
    const change = { ledger: ledgerName(scope), timeMs: context.clock.nowMs() };
    const key = context.host.randomHex(16);
    await settings.put({ kind: CHANGE, namespace, key, value: change });
    await settings.put({ kind: LIMIT, namespace, key: change.ledger, value: caps });
    await this.tell(ledgerRef(namespace, change.ledger));
    this.passOn(namespace, key, change).catch(
      logFailure(context, "a change to a limit could not be passed on"),
    );
  }

  /** Finishes the changes that a replica left half made. */
  async recover(): Promise<void> {
    const { context, settings } = this;
    for (const namespace of settings.namespacesWith(CHANGE)) {
      for (const [key, change] of settings.of<Change>(CHANGE, namespace)) {
        if (context.clock.nowMs() - change.timeMs < TAKE_OVER_CHANGE_AFTER_MS) continue;
        await settings.refresh();
        await this.passOn(namespace, key, change);
      }
    }
  }

  /** Gives a ledger its limit as this replica knows it, if the ledger exists. */
  async tell(ref: LedgerRef, confirms = false): Promise<Ledger | undefined> {
    const revision = await this.runs.read(ref);
    if (!revision) return undefined;
    if (confirms) await this.settings.refresh();
    const { namespace, name } = identityOf(revision.ledger);
    const caps = this.capsOf(namespace, name) ?? {};
    await this.runs.submitToLedger(ref, { kind: "file", caps, confirms }).catch(ignoreNotFound);
    return revision.ledger;
  }

  private async passOn(namespace: string, key: string, { ledger }: Change): Promise<void> {
    const query = { namespace: namespace + LEDGERS, statuses: [RunStatus.UNSPECIFIED], limit: PAGE };
    if (scopeOf(ledger).value) await this.tell(ledgerRef(namespace, ledger));
    else {
      let after: ListCursor | undefined;
      do {
        const page = await this.context.store.listRuns({ ...query, labels: labelsOf(ledger), after });
        await inPages(page, ({ runId }) => this.tell({ ...byId(query.namespace, runId), kind: "ledger" }));
        after = page[PAGE - 1];
      } while (after);
    }
    await this.settings.put({ kind: CHANGE, namespace, key, value: undefined });
  }
}
