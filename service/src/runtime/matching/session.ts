import type { LeasedTask } from "../../engine/commands/lease.js";
import type { WorkerLoad } from "../../store/monitor-store.js";
import { type Context, logFailure } from "../support/context.js";
import type { Holding, Holdings } from "./holdings.js";
import type { Matcher } from "./matcher.js";
import { Outbox, type Outgoing } from "./outbox.js";
import type { Presence, SeenWorker } from "./presence.js";
import type { Reservation, Taker, TaskKind, WorkerSpec } from "./taker.js";
import type { Seat } from "./task-queue.js";
import { formatToken, type Token } from "./tokens.js";
import type { CostReport, TaskReport, Workers } from "./workers.js";

/** A worker speaks every 10 s. One that does not is frozen or gone, and would let its tasks lapse. */
const SILENT_AFTER_MS = 15_000;
/** A stream is told to move on after this long, and up to twice as long, so that new replicas get their share of workers. */
const SHORTEST_LIFE_MS = 40_000;
const MAX_HELD = 50_000;
const MAX_UNSENT_BYTES = 16 * 1024 * 1024;
/** A guess at what a task takes when its worker has the run's state. */
const UPDATE_BYTES = 8192;

export interface SessionParts {
  readonly context: Context;
  readonly matcher: Matcher;
  readonly workers: Workers;
  readonly holdings: Holdings;
  readonly presence: Presence;
}

/** One message from a worker. */
export interface Incoming {
  readonly slots: number | undefined;
  readonly load: WorkerLoad | undefined;
  readonly results: readonly TaskReport[];
  readonly heartbeats: readonly Token[];
  readonly costs: readonly CostReport[];
  readonly starting: readonly Token[];
}

interface Held extends Holding {
  readonly maxSuspects: number | undefined;
  toldStale: boolean;
}

function keyOf({ runId, sequence }: Token): string {
  return runId + String(sequence);
}

/** The stream of one worker: the leases that it holds, and the room that it has for more. */
export class Session implements Taker {
  readonly outbox: Outbox;
  private readonly seat: Seat;
  private readonly sighting: SeenWorker;
  private readonly held = new Map<string, Held>();
  private readonly suspects = new Set<Held>();
  /** The leases that are being committed, each with those who wait for it. */
  private readonly leasing = new Set<{ waiters?: (() => void)[] }>();
  private readonly cancelTimers: [life: () => void, silence?: () => void];
  private slots = 0;
  private reserved = 0;
  private reservedSuspects = 0;
  private heardMs = 0;
  private silent = false;
  private closing = false;
  private ended = false;

  constructor(
    private readonly parts: SessionParts,
    readonly worker: WorkerSpec,
    stateCacheBytes: number,
    /** Called when the worker is told to move to another stream. */
    private readonly onClosing: () => void,
  ) {
    const { host } = parts.context;
    this.seat = parts.matcher.seat(this);
    this.outbox = new Outbox(host, stateCacheBytes);
    this.sighting = parts.presence.see(worker);
    const lifeMs = SHORTEST_LIFE_MS * (1 + parseInt(host.randomHex(2), 16) / 256);
    this.cancelTimers = [host.setTimer(lifeMs, () => this.close())];
  }

  get busy(): number {
    return this.held.size + this.reserved;
  }

  roomFor({ suspect }: TaskKind): number {
    if (this.closing || this.silent || this.outbox.bytes >= MAX_UNSENT_BYTES) return 0;
    const room = this.slots - this.busy;
    if (!suspect || room <= 0) return room;
    // A suspect that waited here for its turn could be running on another worker.
    for (const { maxSuspects = 1 } of this.suspects) if (maxSuspects <= this.suspects.size) return 0;
    return this.reservedSuspects > 0 ? 0 : 1;
  }

  reserve(runId: string, { suspect, bytesEach }: TaskKind, count: number): Reservation {
    // The tasks of one lease share their state until each is written out.
    const bytes = this.outbox.states.has(runId) ? Math.min(bytesEach, UPDATE_BYTES) : bytesEach;
    const lease: { waiters?: (() => void)[] } = {};
    this.leasing.add(lease);
    this.reserved += count;
    this.reservedSuspects += Number(suspect);
    this.outbox.bytes += bytes;
    const settle = (tasks: readonly LeasedTask[]): void => {
      this.leasing.delete(lease);
      this.reserved -= count;
      this.reservedSuspects -= Number(suspect);
      if (this.ended) return this.parts.workers.release(tasks);
      for (const task of tasks) this.hold(task, task.suspicion?.maxSuspects);
      this.outbox.addTasks(tasks, bytes);
      for (const waiter of lease.waiters ?? []) waiter();
      if (tasks.length < count || suspect) this.wake();
    };
    return { maxBytes: Infinity, peers: this.peers, settle };
  }

  /** Takes in what must hold in the order of the messages. `record` does the rest. */
  receive({ slots, load, results, heartbeats, starting }: Incoming): void {
    if (this.ended) return;
    this.heard();
    if (slots !== undefined) this.slots = Math.min(slots, MAX_HELD);
    if (load) this.sighting.load = load;
    for (const token of [...heartbeats, ...starting])
      if (!this.held.has(keyOf(token)) && this.held.size < MAX_HELD) this.hold(token, undefined);
    // The slot is free at once, so that the result's own commit can lease the next task into it.
    for (const { token } of results) this.drop(this.held.get(keyOf(token)));
    this.wake();
  }

  /** Resolves once all that the message holds is durable, and all that it led to is in the outbox. */
  async record({ slots, results, heartbeats, costs, starting }: Incoming): Promise<void> {
    const { workers } = this.parts;
    const { namespace } = this.worker;
    const tell = (token: Token, stale: boolean): void => {
      // A handler that asks to begin must hear the answer, though it may have heard it before.
      if (stale) this.outbox.addStale(token);
      const held = stale && this.held.get(keyOf(token));
      if (held) held.toldStale = true;
    };
    await Promise.all([
      slots === undefined ? undefined : this.leased(),
      ...results.map(async (report) => {
        const { ended } = await workers.record(namespace, report, this);
        if (ended) this.outbox.states.forget(report.token.runId);
      }),
      ...costs.map((cost) => workers.reportCost(namespace, cost)),
      ...heartbeats.map(async (token) => tell(token, await workers.heartbeat(namespace, token, this.peers))),
      ...starting.map(async (token) => tell(token, !(await workers.confirmStart(namespace, token)))),
    ]);
  }

  stale(holding: Held): void {
    if (!holding.toldStale) this.outbox.addStale(holding.token);
    holding.toldStale = true;
  }

  take(): Outgoing {
    const wasFull = this.outbox.bytes >= MAX_UNSENT_BYTES;
    const message = this.outbox.take();
    if (wasFull) this.wake();
    return message;
  }

  close(): void {
    if (this.closing) return;
    this.closing = true;
    this.seat.leave();
    void this.leased().then(() => {
      this.outbox.addClosing();
      this.onClosing();
    });
  }

  end(): void {
    if (this.ended) return;
    // A stream that ends unasked while it holds tasks is how a worker that has died looks from here.
    const broken = !this.closing;
    const { context, workers } = this.parts;
    this.ended = this.closing = true;
    this.seat.leave();
    this.sighting.openCalls--;
    this.sighting.left = broken;
    for (const cancel of this.cancelTimers) cancel?.();
    for (const { waiters = [] } of this.leasing) for (const waiter of waiters) waiter();
    workers.release(this.outbox.close());
    const last = {
      namespace: this.worker.namespace,
      untilMs: context.clock.nowMs(),
      peers: this.peers,
      broken,
    };
    for (const held of this.held.values()) {
      this.drop(held);
      if (!broken) continue;
      const written = context.io.writeHeartbeat.add({ ...last, token: formatToken(held.token) });
      written.catch(logFailure(context, "a broken stream could not be noted"));
    }
  }

  /** The worker may have other streams. */
  private get peers(): number {
    return Math.max(this.busy, this.sighting.load?.busySlots ?? 0);
  }

  private hold({ runId, item, sequence }: Token, maxSuspects: number | undefined): void {
    const held = { token: { runId, item, sequence }, holder: this, maxSuspects, toldStale: false };
    this.held.set(keyOf(held.token), held);
    if (maxSuspects) this.suspects.add(held);
    this.parts.holdings.add(held);
  }

  private drop(held: Held | undefined): void {
    if (!held) return;
    this.held.delete(keyOf(held.token));
    this.suspects.delete(held);
    this.parts.holdings.delete(held);
  }

  private wake(): void {
    if (this.slots > this.busy) this.seat.wake();
    else this.seat.shut();
  }

  /** Resolves once the leases that are now under way have ended. */
  private leased(): Promise<unknown> {
    return Promise.all(
      Array.from(
        this.leasing,
        (lease) => new Promise<void>((resolve) => (lease.waiters ??= []).push(resolve)),
      ),
    );
  }

  /** One timer serves for many messages. */
  private heard(): void {
    const { host } = this.parts.context;
    const check = (): void => {
      const leftMs = this.heardMs + SILENT_AFTER_MS - host.monotonicMs();
      this.silent = leftMs <= 0;
      this.cancelTimers[1] = this.silent ? undefined : host.setTimer(leftMs, check);
      if (this.silent) this.seat.shut();
    };
    this.heardMs = host.monotonicMs();
    if (!this.cancelTimers[1]) check();
  }
}
