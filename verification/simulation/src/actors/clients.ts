import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { Code } from "@connectrpc/connect";
import { GateAnswer, RunStatus } from "@weir/sdk/proto";
import { type Run, statusOf, stepOf } from "@weir/service/dist/engine/model/run.js";
import { TIMING } from "@weir/service/dist/runtime/support/timing.js";
import assert from "node:assert/strict";
import { waitViewOf } from "../../../../service/dist/engine/handlers/wait-view.js";
import { shownWaitOf } from "../../../../service/dist/engine/model/progress/handlers.js";
import { Reader } from "../checks/streams.js";
import type { Gateway, Init } from "../world/gateway.js";
import { Machine } from "../world/machine.js";
import type { Random } from "../world/random.js";
import type { World } from "../world/world.js";
import { budgetOf, type Definition, FIXED_CAP, GROUPS, SIGNALS, Sketch } from "./workflows.js";

const RETRIES_PER_RUN = 2;

export interface Watcher {
  readonly runId: string;
  sequence: number;
}

function refTo({ id, origin: { key } }: Run, random: Random): NonNullable<Init<"getRun">["run"]> {
  return key && random.chance(0.5) ? { case: "idempotencyKey", value: key } : { case: "runId", value: id };
}

/** Applications. They dispatch runs, and react to what becomes of any run, children included. */
export class Clients {
  /** Calls that are planned or under way. Streams do not count, as a parked run's never ends. */
  busy = 0;
  plannedUntilMs = 0;
  readonly watchers = new Set<Watcher>();
  readonly readers: Reader[] = [];
  readonly machine: Machine;
  private readonly random: Random;
  private readonly runIds: string[] = [];
  private readonly retries = new Map<string, number>();
  private serial = 0;
  private orders = 0;

  constructor(
    private readonly world: World,
    readonly gateway: Gateway,
  ) {
    this.machine = new Machine(world, `the clients of ${gateway.namespace}`);
    this.random = world.random;
  }

  /** Resolves once every replica has had time to hear of the fixed limit. */
  async start(): Promise<void> {
    const limit = { scope: { scope: { case: "group", value: GROUPS.fixed } }, maxTasks: FIXED_CAP } as const;
    await this.gateway.insist(this.machine, "setLimit", { limit });
    const scope = { scope: { case: "group", value: GROUPS.stopped } } as const;
    await this.gateway.insist(this.machine, "setLimit", { limit: { scope, maxTasks: 0 } });
    await this.machine.sleep(200);
    const lift = (): Promise<unknown> =>
      this.gateway.insist(this.machine, "setLimit", { limit: { scope, maxTasks: 1 } });
    // Sometimes after the ledgers have made sure of the stop, so that only being told can wake them.
    this.soon(lift, this.random.chance(0.1) ? 14_000 : this.delayMs());
    for (let left = this.random.int(0, 3); left > 0; left--) this.soon(() => this.changeLimit());
    const crowded = this.random.chance(0.03);
    for (let left = crowded ? 15 : this.random.int(2, 3); left > 0; left--) this.soon(() => this.dispatch());
  }

  /** A commit has changed the run. */
  react(run: Run, before: Run | undefined): void {
    const { random, gateway, machine } = this;
    const ref = refTo(run, random);
    const status = statusOf(run);
    if (!before) {
      this.runIds.push(run.id);
      if (random.chance(0.3)) this.world.spawn(this.watch(run.id));
      if (this.world.hasAgents && random.chance(0.5))
        this.soon(() => Promise.resolve(this.world.spawn(this.read(run.id))));
      if (random.chance(0.15))
        this.soon(() => gateway.insist(machine, "cancelRun", { run: ref, cascade: random.chance(0.5) }));
      if (random.chance(0.1)) this.soon(() => this.pause(ref));
      if (random.chance(0.1))
        this.soon(() => gateway.insist(machine, "setBudget", { run: ref, budget: budgetOf(random) }));
      if (random.chance(0.2)) this.soon(() => this.signal(run, random.pick(SIGNALS)));
      if (random.chance(0.1)) this.soon(() => gateway.call(machine, "listRuns", { pageSize: 4 }));
    }
    if (random.chance(0.1)) this.soon(() => gateway.call(machine, "getRun", { run: ref, wait: this.wait() }));
    // A dependency ends just as its waiter begins to wait.
    if (
      run.progress.wait &&
      !stepOf(run).dependencies?.byKey &&
      run.progress.wait.epoch !== before?.progress.wait?.epoch &&
      random.chance(0.25)
    ) {
      const dependency = { case: "runId", value: random.pick(run.progress.wait.ids) } as const;
      this.soon(() => gateway.insist(machine, "cancelRun", { run: dependency }), 0);
    }
    if (
      before?.visit === run.visit &&
      statusOf(before) === status &&
      shownWaitOf(before)?.sequence === shownWaitOf(run)?.sequence
    )
      return;
    if (run.end && (status === RunStatus.FAILED || run.undo.failed.size > 0) && random.chance(0.5))
      this.soon(() => this.retry(run));
    // Only a run without a key, as a repeated dispatch would start a deleted one's key afresh.
    if (run.end && !run.origin.key && random.chance(0.3))
      this.soon(() => gateway.insist(machine, "deleteRun", { run: ref }));
    if (status === RunStatus.WAITING_FOR_SIGNAL) {
      // Two people may answer one visit, and the second must not pass the next.
      for (const chance of waitViewOf(run)?.visitId ? [0.9, 0.3] : [])
        if (random.chance(chance)) this.soon(() => this.answer(run));
      for (const name of waitViewOf(run)?.members?.all ?? [])
        if (random.chance(0.9)) this.soon(() => this.signal(run, name));
    }
  }

  /** At once, or just as the run comes to rest, or at any time: the first two are where the races are. */
  private delayMs(): number {
    const { random } = this;
    if (random.chance(0.002)) return TIMING.cacheMs + random.between(-1000, 6000);
    return random.pick([
      random.between(0, 30),
      TIMING.lingerMs + random.between(-20, 100),
      random.between(0, 2500),
    ]);
  }

  private soon(act: () => Promise<unknown>, delayMs = this.delayMs()): void {
    this.plannedUntilMs = Math.max(this.plannedUntilMs, this.world.nowMs + delayMs);
    this.busy++;
    this.world.spawn(
      this.machine
        .sleep(delayMs)
        .then(act)
        .then(() => this.busy--),
    );
  }

  private wait(): Init<"getRun">["wait"] {
    return this.random.maybe(0.25, durationFromMs(this.random.int(1, 2500)));
  }

  private async dispatch(): Promise<void> {
    const { random, gateway, machine } = this;
    const toRegister: Definition[] = [];
    const { definition, input } = new Sketch(random, this.runIds, toRegister);
    const byName = random.chance(0.2);
    for (const each of byName ? [...toRegister, definition] : toRegister)
      await gateway.insist(machine, "registerWorkflow", { definition: each });
    const order = `order ${String(++this.orders)}`;
    const request: Init<"dispatch"> = {
      target: byName
        ? { case: "workflow", value: { name: definition.name } }
        : { case: "definition", value: definition },
      initialState: { case: "inputJson", value: JSON.stringify(input) },
      labels: { order },
      idempotencyKey: random.maybe(0.85, order),
      wait: this.wait(),
    };
    if (request.idempotencyKey && random.chance(0.15)) {
      const id = `first signal of ${order}`;
      request.signal = {
        name: random.pick(SIGNALS),
        signalId: id,
        payload: { case: "dataJson", value: JSON.stringify({ id }) },
      };
    }
    await this.send("dispatch", request, request.idempotencyKey !== undefined);
  }

  private changeLimit(): Promise<unknown> {
    const { random, gateway, machine } = this;
    const scope = {
      scope: random.pick([
        { case: "group", value: GROUPS.changing },
        { case: "queue", value: "default" },
      ] as const),
    };
    if (random.chance(0.3)) return gateway.insist(machine, "deleteLimit", { scope });
    const limit = {
      scope,
      maxTasks: random.int(1, 4),
      maxCostUnits: random.maybe(0.3, BigInt(random.int(5, 12))),
      maxTasksPerSecond: random.maybe(0.2, 10),
    };
    return gateway.insist(machine, "setLimit", { limit });
  }

  private async pause(run: Init<"pauseRun">["run"]): Promise<void> {
    await this.gateway.insist(this.machine, "pauseRun", { run });
    this.soon(() => this.gateway.insist(this.machine, "resumeRun", { run }));
  }

  private answer(run: Run): Promise<unknown> {
    const { name: step, gate } = stepOf(run);
    const request = {
      run: refTo(run, this.random),
      step,
      visitId: this.random.maybe(0.8, waitViewOf(run)?.visitId),
      answer: this.random.pick(gate?.takes ?? [GateAnswer.APPROVE, GateAnswer.REJECT]),
      answerId: `answer ${String(++this.serial)}`,
    };
    return this.gateway.insist(this.machine, "answerGate", request);
  }

  private signal(run: Run, name: string): Promise<void> {
    const { random } = this;
    const id = `signal ${String(++this.serial)}`;
    const signalId = random.maybe(0.8, id);
    const payload = { case: "dataJson", value: JSON.stringify({ id, good: random.chance(0.9) }) } as const;
    return this.send(
      "signal",
      { run: refTo(run, random), name, payload, signalId, wait: this.wait() },
      signalId !== undefined,
    );
  }

  /** A call that is safe to repeat is repeated until it is answered, and sometimes sent twice at once too. */
  private async send<N extends "dispatch" | "signal">(
    name: N,
    request: Init<N>,
    repeatable: boolean,
  ): Promise<void> {
    const { random, gateway, machine } = this;
    const calls: Promise<unknown>[] = [
      repeatable ? gateway.insist(machine, name, request) : gateway.call(machine, name, request),
    ];
    if (repeatable && random.chance(0.2)) calls.push(gateway.insist(machine, name, request));
    if (repeatable && random.chance(0.1)) {
      const one = { call: { case: name, value: request } };
      calls.push(gateway.call(machine, "batch", { calls: [one, one] } as Init<"batch">));
    }
    await Promise.all(calls);
  }

  private async retry(run: Run): Promise<void> {
    const { random, gateway, machine } = this;
    const retries = this.retries.get(run.id) ?? 0;
    if (retries === RETRIES_PER_RUN) return;
    this.retries.set(run.id, retries + 1);
    const ref = refTo(run, random);
    if (run.end?.failure?.breach)
      await gateway.insist(machine, "setBudget", { run: ref, budget: budgetOf(random, 4) });
    await gateway.insist(machine, "retryRun", { run: ref });
  }

  private async read(runId: string): Promise<void> {
    const reader = new Reader(runId);
    this.readers.push(reader);
    for (let code: Code | undefined = Code.Unavailable; code === Code.Unavailable;) {
      const request = { run: { case: "runId", value: runId }, afterPosition: reader.position } as const;
      ({ code } = await this.gateway.call(this.machine, "readStream", request, (response) =>
        reader.take(response),
      ));
      await this.gateway.backOff(this.machine);
    }
  }

  private async watch(runId: string): Promise<void> {
    const { gateway, machine } = this;
    const watcher = { runId, sequence: 0 };
    this.watchers.add(watcher);
    for (;;) {
      const request = {
        run: { case: "runId", value: runId },
        afterSequence: BigInt(watcher.sequence),
      } as const;
      const { code, response } = await gateway.call(machine, "watchRun", request, ({ events }) => {
        watcher.sequence = Number(events.at(-1)?.sequence ?? watcher.sequence);
      });
      if (code !== Code.Unavailable) {
        assert(
          code === Code.NotFound || response?.run?.endTime,
          `a watch of ${runId} closed before the run ended`,
        );
        break;
      }
      await gateway.backOff(machine);
    }
    this.watchers.delete(watcher);
  }
}
