import { fromJsonString } from "@bufbuild/protobuf";
import { RunStatus, WorkflowSchema } from "@weir/sdk/proto";
import { compile } from "@weir/service/dist/engine/compile.js";
import { applyAll, type Entity } from "@weir/service/dist/engine/entity.js";
import { EMPTY_LEDGER, type Ledger } from "@weir/service/dist/engine/ledger/ledger.js";
import { apply } from "@weir/service/dist/engine/model/apply.js";
import { blankRun } from "@weir/service/dist/engine/model/blank-run.js";
import { type Event, isPublic } from "@weir/service/dist/engine/model/events.js";
import type { Plan } from "@weir/service/dist/engine/model/plan.js";
import { addressOfMember } from "@weir/service/dist/engine/model/progress/dependencies.js";
import { type Run, statusOf, stepOf } from "@weir/service/dist/engine/model/run.js";
import { fromSnapshot, toSnapshot } from "@weir/service/dist/engine/snapshot.js";
import { addressOf } from "@weir/service/dist/engine/support/ids.js";
import { bodyOf } from "@weir/service/dist/runtime/commit/body.js";
import { LEDGERS } from "@weir/service/dist/runtime/effects/shared-limits.js";
import type { Entry } from "@weir/service/dist/runtime/queries/history.js";
import type { CommitRecord, Snapshot } from "@weir/service/dist/store/store.js";
import assert from "node:assert/strict";
import type { DependencyWait } from "../../../../service/dist/engine/model/progress/dependencies.js";
import { Tables, type Witness } from "../store/tables.js";
import type { World } from "../world/world.js";
import { checkOffer, type Others, Rules } from "./rules.js";
import { Spans } from "./spans.js";

/** Without faults, a run needs no more writes than this between two events. */
const MAX_IDLE_WRITES = 25;
/** Nor is it claimed more often than this while no task is leased. A more urgent one may fairly take its place. */
const MAX_IDLE_CLAIMS = 2;

/** All that is durable about one run. */
export interface Account {
  run: Run;
  /** The run after each commit, and the ledger's count of commits by then. */
  readonly versions: { readonly run: Run; readonly moment: number }[];
  /** The public events, each with the time that it became durable. */
  readonly entries: (Entry & { readonly durableAtMs: number })[];
  readonly rules: Rules;
  deleted?: true;
  idleWrites: number;
}

export interface LedgerAccount {
  ledger: Ledger;
  /** The ledger after each commit. */
  readonly versions: Ledger[];
  deleted?: true;
  idleWrites: number;
}

export function assertSameRun(
  actual: Entity | undefined,
  expected: Entity | undefined,
  message: string,
): void {
  const [one, other] = [actual, expected].map((run) => run && toSnapshot(run));
  // The texts may differ in the order of their keys alone.
  if (one !== other) assert.deepEqual(JSON.parse(one ?? "0"), JSON.parse(other ?? "0"), message);
}

/** The truth: it replays every commit as it becomes durable, with no cache and no snapshot. */
export class Truth implements Witness, Others {
  readonly tables = new Tables(this);
  readonly accounts = new Map<string, Account>();
  readonly ledgers = new Map<string, LedgerAccount>();
  readonly spans = new Spans(this);
  private readonly byAddress = new Map<string, Account>();
  /** How many commits are durable. */
  moment = 0;
  onChange: ((run: Run, before: Run | undefined) => void) | undefined;
  private readonly idleClaims = new Map<string, number>();
  private readonly plans = new Map<string, Plan>();

  constructor(private readonly world: World) {}

  account(runId: string): Account {
    return this.accounts.get(runId) ?? assert.fail(`run ${runId} is not durable`);
  }

  isDeleted(id: string): boolean {
    return (this.ledgers.get(id) ?? this.accounts.get(id))?.deleted === true;
  }

  /** The runs and ledgers that are not deleted, each with the position of its last commit. */
  *entities(): Generator<{ entity: Entity; position: number }> {
    for (const account of [...this.accounts.values(), ...this.ledgers.values()]) {
      const entity = "run" in account ? account.run : account.ledger;
      if (!account.deleted) yield { entity, position: account.versions.length - 1 };
    }
  }

  /** Every state that the run has been in since that moment. */
  statesSince(runId: string, moment: number): Run[] {
    const { versions } = this.account(runId);
    const first = versions.findLastIndex((version) => version.moment <= moment);
    return versions.slice(Math.max(first, 0)).map(({ run }) => run);
  }

  memberOf(waiter: Run, wait: DependencyWait | undefined, member: string): Run | undefined {
    return wait && this.byAddress.get(addressOfMember(waiter, wait, member))?.run;
  }

  isStored(runId: string): boolean {
    return this.accounts.has(runId);
  }

  readonly hasCompleted = (runId: string): boolean =>
    statusOf(this.account(runId).run) === RunStatus.COMPLETED;

  readonly hasEverFailed = (runId: string): boolean =>
    this.account(runId).entries.some(
      ({ event }) => event.type === "runFailed" || event.type === "runCancelled",
    );

  commit(commit: CommitRecord): void {
    const { runId, position, writer } = commit;
    const { sequence, timeMs, rests, events: stored } = bodyOf(commit, this.accounts.get(runId)?.run.state);
    const events = stored as readonly Event[];
    const types = events.map(({ type }) => type).join(" ");
    this.world.record(
      `${runId.slice(0, 6)} commit ${String(position)} by ${writer}${rests ? " rests" : ""}: ${types}`,
    );
    this.world.count("commits");
    // A first commit that lands late may find its address free again. The journal still ends in the run's tombstone.
    if (position === 0 && this.isDeleted(runId)) return;
    if (commit.namespace.endsWith(LEDGERS)) return this.commitToLedger(commit);
    const account = position === 0 ? this.open(commit, events[0]) : this.account(runId);
    const before = account.run;
    assert(
      position === account.versions.length && sequence === before.sequence,
      `the history of ${runId} forks`,
    );
    assert(!account.deleted, `the deleted run ${runId} is committed to`);
    if (rests === "deleted") {
      this.spans.checkDeletion(before);
      account.deleted = true;
      this.world.count("deletions");
    }
    for (const event of events) this.fold(account, event, timeMs);
    account.versions.push({ run: account.run, moment: ++this.moment });
    if (events.length === 0) {
      this.idleWrite(runId);
      return;
    }
    account.idleWrites = 0;
    this.spans.noteDeadlocks();
    checkOffer(account.run, timeMs);
    this.onChange?.(account.run, position === 0 ? undefined : before);
  }

  snapshot({ runId, position, text }: Snapshot): void {
    const run = this.accounts.get(runId)?.versions[position]?.run;
    const ledger = this.ledgers.get(runId)?.versions[position];
    this.world.count("snapshots");
    const blank = run ? blankRun(runId, run.plan, run.origin) : EMPTY_LEDGER;
    assertSameRun(
      fromSnapshot<Entity>(text, blank),
      run ?? ledger,
      `a snapshot of ${runId} differs from its history`,
    );
  }

  upkeep(runId: string, what: string): void {
    this.world.print?.(`${this.world.nowMs.toFixed(3).padStart(10)} ${runId.slice(0, 6)} ${what}`);
    this.idleWrite(runId);
  }

  claim(runId: string): void {
    this.upkeep(runId, "claimed from its lane");
    const claims = (this.idleClaims.get(runId) ?? 0) + 1;
    this.idleClaims.set(runId, claims);
    if (claims > MAX_IDLE_CLAIMS && this.world.calm)
      assert.fail(`run ${runId} is claimed again and again, and no task is leased`);
  }

  private idleWrite(runId: string): void {
    if (++(this.ledgers.get(runId) ?? this.account(runId)).idleWrites > MAX_IDLE_WRITES && this.world.calm)
      assert.fail(`run ${runId} is written again and again, and gets nowhere`);
  }

  private commitToLedger(commit: CommitRecord): void {
    const { runId, position } = commit;
    const { timeMs, rests, events } = bodyOf(commit);
    const [first] = events;
    if (first?.type === "runDispatched")
      this.ledgers.set(runId, {
        ledger: { ...EMPTY_LEDGER, id: runId, origin: first.origin },
        versions: [],
        idleWrites: 0,
      });
    const account = this.ledgers.get(runId);
    assert(
      account && !account.deleted && position === account.versions.length,
      `the history of ${runId} forks`,
    );
    account.ledger = applyAll(account.ledger, events, timeMs) as Ledger;
    account.versions.push(account.ledger);
    this.moment++;
    if (rests === "deleted") account.deleted = true;
    for (const { type } of events) this.world.count(type);
    if (events.length === 0) this.idleWrite(runId);
    else account.idleWrites = 0;
  }

  private open({ runId, namespace }: CommitRecord, first: Event | undefined): Account {
    assert(first?.type === "runDispatched");
    const { origin, definitionHash: hash } = first;
    if (origin.parent)
      assert(this.account(origin.parent.id).rules.childIds.has(runId), `no start names the child ${runId}`);
    const json = this.plans.has(hash)
      ? ""
      : (this.tables.definitions.get(`${namespace}:${hash}`) ??
        assert.fail(`run ${runId} is stored before its definition`));
    const plan = this.plans.get(hash) ?? compile(fromJsonString(WorkflowSchema, json));
    this.plans.set(hash, plan);
    const account = {
      run: blankRun(runId, plan, origin),
      versions: [],
      entries: [],
      rules: new Rules(this),
      idleWrites: 0,
    };
    this.accounts.set(runId, account);
    this.byAddress.set(addressOf(runId), account);
    this.world.count("runs");
    return account;
  }

  private fold(account: Account, event: Event, timeMs: number): void {
    const before = account.run;
    const run = (account.run = apply(before, event, timeMs));
    try {
      account.rules.check(event, before, run, timeMs);
      this.spans.check(event, before, run);
      if (this.world.calm && event.type === "revocationChecked" && !event.untilMs) {
        const { expiresAtMs = 0, endsByMs } = before.attempts.past.get(event.lease)?.lease ?? {};
        assert(expiresAtMs >= (endsByMs ?? 0), "a worker lost a revoked lease that it kept alive");
      }
      if (this.world.calm && event.type === "taskFailed")
        assert(!event.message.startsWith("the lease was lost"), "a worker lost a lease that it kept alive");
    } catch (error) {
      assert.fail(`${event.type} in run ${run.id}: ${(error as Error).message}`);
    }
    this.world.count(event.type);
    if (event.type === "taskReleased" && event.suspended) this.world.count("suspensions");
    if (event.type === "runFailed" && event.failure.cycle) this.world.count("deadlocks");
    if (event.type === "claimChanged" || event.type === "taskLeased") this.idleClaims.clear();
    if (!isPublic(event)) return;
    this.idleClaims.delete(account.run.id);
    const step =
      event.type === "runDispatched"
        ? ""
        : "stepIndex" in event && event.stepIndex !== undefined
          ? (run.plan.steps[event.stepIndex]?.name ?? "")
          : stepOf(run).name;
    account.entries.push({ sequence: run.sequence, timeMs, step, event, durableAtMs: this.world.nowMs });
  }
}
