import { fromJson, type JsonObject } from "@bufbuild/protobuf";
import { expect } from "@jest/globals";
import { FailureReason, RunStatus, WorkflowSchema } from "@weir/sdk/proto";
import { Harvest, winnersOf } from "../src/engine/commands/dependencies.js";
import type { LeasedTask, LeaseTasks } from "../src/engine/commands/lease.js";
import type { Receipt } from "../src/engine/commands/report.js";
import { expiredLeases } from "../src/engine/commands/tick.js";
import { compile } from "../src/engine/compile.js";
import { deadlockOf, waiterOf } from "../src/engine/deadlock.js";
import { type Answer, type Command, decide, type Decided, dispatch } from "../src/engine/decide.js";
import { waitViewOf } from "../src/engine/handlers/wait-view.js";
import { readObject } from "../src/engine/json/read.js";
import { State } from "../src/engine/json/state.js";
import { apply } from "../src/engine/model/apply.js";
import type { Result } from "../src/engine/model/attempts.js";
import { blankRun } from "../src/engine/model/blank-run.js";
import type { BudgetLimits } from "../src/engine/model/budget.js";
import type { Event } from "../src/engine/model/events.js";
import type { Plan, WaitView } from "../src/engine/model/plan.js";
import { sightingOf, waitsOf } from "../src/engine/model/progress/dependencies.js";
import { type Origin, type Run, statusOf, stepOf } from "../src/engine/model/run.js";
import { owed, type Owed } from "../src/engine/owed.js";
import { fromSnapshot, toSnapshot } from "../src/engine/snapshot.js";
import { lineageUnder } from "../src/engine/steps/children.js";
import { type Breach, Refusal } from "../src/engine/support/errors.js";
import { RUN_ID_LENGTH, sha256 } from "../src/engine/support/ids.js";
import { isTree } from "../src/engine/support/tree.js";

/** A value, or JSON text where its spelling matters. */
type Json = object | string;

/** A definition as ProtoJSON, or only its steps. */
type Definition = JsonObject | JsonObject[];

interface Options {
  readonly id?: string;
  readonly limits?: BudgetLimits;
  readonly origin?: Partial<Origin>;
}

export const START_MS = 1_700_000_000_000;

/** Stands in for the store: waits read their dependencies from it. */
const stored = new Map<string, Scenario>();

function textOf(json: Json): string {
  return typeof json === "string" ? json : JSON.stringify(json);
}

/** All that a run holds, in a form that does not rely on the snapshot's. */
function contentsOf(value: unknown): unknown {
  if (value instanceof State) return [value.json, value.bytes];
  if (isTree(value)) return contentsOf(value.toArray());
  if (Array.isArray(value)) return value.map(contentsOf);
  if (typeof value !== "object" || value === null) return value;
  const fields = Object.entries(value).filter(([key, field]) => key !== "plan" && field !== undefined);
  return Object.fromEntries(fields.sort().map(([key, field]) => [key, contentsOf(field)]));
}

function printed(run: Run): string {
  return JSON.stringify(contentsOf(run));
}

export function planOf(definition: Definition): Plan {
  const fields = Array.isArray(definition) ? { steps: definition } : definition;
  return compile(fromJson(WorkflowSchema, { name: "test", ...fields }));
}

/** A task step, named after its handler. */
export function task(name: string, fields: JsonObject = {}): JsonObject {
  return { name, task: { handler: name, ...fields } };
}

/** A for-each over the key "items", whose result goes under "out". */
export function forEach(fields: JsonObject = {}, taskFields: JsonObject = {}): JsonObject {
  const each = { items_key: "items", result_key: "out", task: { handler: "each", ...taskFields } };
  return { name: "each", for_each: { ...each, ...fields } };
}

/** Starts a run of one task for each item under the key "items". */
export function start(fields: JsonObject = {}): JsonObject {
  const target: JsonObject = fields.workflow ? {} : { definition: { name: "child", steps: [task("work")] } };
  return { name: "start", start_workflows: { items_key: "items", ...target, ...fields } };
}

export function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index);
}

export function breach(limitName: string, limit: number, needed: number): Breach {
  return { limitName, limit, needed };
}

export function refusalOf(action: () => unknown): Refusal {
  try {
    action();
  } catch (error) {
    if (error instanceof Refusal) return error;
    throw error;
  }
  throw new Error("expected a refusal");
}

export function scenario(definition: Definition, input: Json = {}, options: Options = {}): Scenario {
  return new Scenario(planOf(definition), readObject(textOf(input), "input"), options);
}

/**
 * One run and its clock, with the test in the runtime's part. After every command it checks that the
 * stored events replay to the same run, that a snapshot restores it, and that the earlier run is untouched.
 */
export class Scenario {
  readonly id: string;
  readonly events: Event[] = [];
  nowMs = START_MS;
  run: Run;
  private replayed: Run;
  private restored: Run;

  constructor(plan: Plan, input: string, { id, limits, origin: given }: Options) {
    this.id = id ?? sha256(String(stored.size)).slice(0, RUN_ID_LENGTH);
    const origin = { namespace: "default", createdUs: 1, labels: [], pins: [], ...given };
    this.run = this.replayed = this.restored = blankRun(this.id, plan, origin);
    this.commit(dispatch({ id: this.id, plan, origin, input, limits }, this.nowMs));
    stored.set(this.id, this);
  }

  get status(): string {
    return RunStatus[statusOf(this.run)];
  }

  get step(): string {
    return stepOf(this.run).name;
  }

  get state(): Record<string, unknown> {
    return JSON.parse(this.run.state.json) as Record<string, unknown>;
  }

  /** The reason and the message, such as "TASK_FAILED: timed out". */
  get failure(): string | undefined {
    const failure = this.run.end?.failure;
    return failure && `${FailureReason[failure.reason]}: ${failure.message}`;
  }

  get breach(): Breach | undefined {
    return this.run.end?.failure?.breach;
  }

  get wait(): WaitView | undefined {
    return waitViewOf(this.run);
  }

  get owed(): Owed {
    return owed(this.run, this.nowMs);
  }

  send<C extends Command>(command: C): Answer<C> {
    const before = printed(this.run);
    const decided = decide(this.run, command, this.nowMs);
    expect(printed(this.run)).toBe(before);
    const afterLoad = decide(this.restored, command, this.nowMs);
    expect(JSON.stringify(afterLoad.events)).toBe(JSON.stringify(decided.events));
    this.commit(decided);
    return decided.answer;
  }

  /** Polls as a worker that serves the current step and has room for everything. */
  lease(poll: Partial<LeaseTasks> = {}): LeasedTask[] {
    const { queue = "", handler = "" } = stepOf(this.run).task ?? {};
    const room = { maxTasks: 1000, maxBytes: Infinity };
    return this.send({ kind: "lease", queue, handler, declaredCost: 0, workerId: "w", ...room, ...poll });
  }

  take(declaredCost = 0): LeasedTask {
    const [leased] = this.lease({ maxTasks: 1, declaredCost });
    if (!leased) throw new Error(`no task to lease: ${this.failure ?? this.status}`);
    return leased;
  }

  report({ item, sequence }: LeasedTask, result: Result, costUnits?: number): Receipt {
    return this.send({ kind: "report", item, sequence, result, costUnits });
  }

  succeed(leased: LeasedTask, output: Json = {}, costUnits?: number): Receipt {
    return this.report(leased, { kind: "output", json: textOf(output) }, costUnits);
  }

  /** Says what an attempt has cost so far. */
  spend({ item, sequence }: LeasedTask, costUnits: number): this {
    this.send({ kind: "reportCost", item, sequence, costUnits });
    return this;
  }

  /** Fails an attempt that may be tried again. */
  stumble(leased: LeasedTask, message = "try again", costUnits?: number): Receipt {
    return this.report(leased, { kind: "error", message, stack: "", permanent: false }, costUnits);
  }

  /** Fails a task for good. */
  fail(leased: LeasedTask, message = "broken", costUnits?: number): Receipt {
    return this.report(leased, { kind: "error", message, stack: "", permanent: true }, costUnits);
  }

  /** Leases the next task and reports its output. */
  work(output: Json = {}, costUnits?: number): this {
    this.succeed(this.take(), output, costUnits);
    return this;
  }

  /** Lets time pass. Heartbeats keep the leases alive until `aliveUntilMs`, if it is given. */
  pass(ms: number, aliveUntilMs?: number): this {
    this.nowMs += ms;
    const expired = expiredLeases(this.run, this.nowMs, Infinity);
    this.send({ kind: "tick", leases: expired.map((lease) => ({ ...lease, aliveUntilMs })) });
    return this;
  }

  signal(name: string, data: Json = {}, signalId = ""): string {
    return this.send({ kind: "signal", name, data: readObject(textOf(data), "data"), signalId });
  }

  cancel(reason = ""): this {
    this.send({ kind: "cancel", reason });
    return this;
  }

  retry(): this {
    this.send({ kind: "retry" });
    return this;
  }

  setBudget(limits: BudgetLimits): this {
    this.send({ kind: "setBudget", limits });
    return this;
  }

  /** Creates the runs of the current start step, whose definition must be inline. */
  createChildren(): Scenario[] {
    const { run } = this;
    const plan = stepOf(run).start;
    if (!this.owed.effects.includes("children") || !run.progress.start || !plan || plan.target.ref)
      throw new Error("no start is owed");
    const [inputOf, childPlan] = [plan.inputs(run), plan.target.plan];
    const origin = { parent: lineageUnder(run) };
    const children = run.progress.start.ids.map(
      (id, index) => new Scenario(childPlan, inputOf(index), { id, origin }),
    );
    this.send({ kind: "childrenCreated", sequence: run.progress.start.sequence });
    return children;
  }

  /** Reads the dependencies, if that is owed. */
  look(): this {
    const { run } = this;
    for (const wait of this.owed.effects.includes("look") ? waitsOf(run) : []) {
      const { ids, epoch, setbacks } = wait;
      const sightings = ids.flatMap((id) => stored.get(id)?.run ?? []).map(sightingOf);
      const winners = winnersOf(run, wait, sightings);
      const harvest = winners && new Harvest(run, wait);
      for (const id of winners ?? []) harvest?.add(id, stored.get(id)?.run.state.json ?? "");
      const missingIds = ids.filter((id) => !stored.has(id));
      const waiters = [...stored.values()].flatMap((other) => waiterOf(other.run) ?? []);
      const checked = { cycle: deadlockOf(run.id, waiters), checkedSetbacks: setbacks };
      this.send({ kind: "look", epoch, sightings, missingIds, harvest, ...checked });
    }
    return this;
  }

  /** Delivers the news of how these dependencies stand now, and acts on it. */
  hear(...dependencies: Scenario[]): this {
    for (const { run } of dependencies) this.send({ kind: "news", sighting: sightingOf(run) });
    return this.look();
  }

  private commit({ run, events }: Decided<unknown>): void {
    this.run = run;
    for (const event of JSON.parse(JSON.stringify(events)) as Event[]) {
      this.events.push(event);
      this.replayed = apply(this.replayed, event, this.nowMs);
    }
    this.restored = fromSnapshot(toSnapshot(run), blankRun(run.id, run.plan, run.origin)) as Run;
    const expected = printed(run);
    expect(printed(this.replayed)).toBe(expected);
    expect(printed(this.restored)).toBe(expected);
    expect(run.state.bytes).toBe(Buffer.byteLength(run.state.json));
  }
}
