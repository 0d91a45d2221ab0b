import type { LeasedTask, LeaseTasks } from "../../engine/commands/lease.js";
import type { Run } from "../../engine/model/run.js";
import { type Offer, offersOf } from "../../engine/owed.js";
import { Refusal } from "../../engine/support/errors.js";
import { addressOf } from "../../engine/support/ids.js";
import type { Rank } from "../../store/store.js";
import { actOn, type Job } from "../commit/jobs.js";
import { partsOfLane, rankOf } from "../commit/lanes.js";
import { byId } from "../commit/refs.js";
import { type Context, logFailure } from "../support/context.js";
import { Shares } from "../support/shares.js";
import { TIMING } from "../support/timing.js";
import { Crew } from "./crew.js";
import type { Ready } from "./lane.js";
import type { Taker, TaskKind } from "./taker.js";
import { type QueueHooks, type Seat, TaskQueue } from "./task-queue.js";

/** The handlers of all crews together. A crew counts for a few more, as it costs a query of its own. */
const MAX_HANDLERS = 100_000;
const HANDLERS_PER_CREW = 4;
const RECHECKS_AT_ONCE = 8;

export interface MatcherHooks extends Pick<QueueHooks, "adopt"> {
  enqueue(address: string, job: Job): void;
  limited(namespace: string): LeaseTasks["limited"];
}

/** Brings workers and tasks together. It only proposes leases: the engine decides them, in a run's turn. */
export class Matcher {
  /** By namespace and name. */
  private readonly queues = new Map<string, Map<string, TaskQueue>>();
  private readonly ready = new Map<string, Ready[]>();
  /** The runs that offered a task while nobody here served it. A worker that has come since will find it only in the store. */
  private readonly unserved = new Set<string>();
  private readonly handlers = new Shares(MAX_HANDLERS);

  constructor(
    private readonly context: Context,
    private readonly hooks: MatcherHooks,
  ) {}

  seat(taker: Taker): Seat {
    const { namespace, queue: name, costs } = taker.worker;
    const key = JSON.stringify([...costs.keys()]);
    let queue = this.queue(namespace, name);
    let crew = queue?.crews.get(key);
    if (!queue || !crew) {
      if (!this.handlers.hasRoom(namespace, HANDLERS_PER_CREW + costs.size, 0))
        throw new Refusal("overloaded", "too many handlers are being polled for");
      this.handlers.add(namespace, HANDLERS_PER_CREW + costs.size, 0);
      queue ??= this.addQueue(namespace, name);
      queue.crews.set(key, (crew = new Crew(new Set(costs.keys()))));
    }
    return queue.seat(taker, crew);
  }

  /** Leases, for the turn under way, what it has made ready. */
  leases(run: Run, nowMs: number, jobs: readonly Job[]): Job[] {
    const leases: Job[] = [];
    const reporters: Taker[] = [];
    for (const { taker } of jobs) if (taker) reporters.push(taker as Taker);
    for (const offer of offersOf(run, nowMs)) {
      const queue = this.queue(run.origin.namespace, offer.queue);
      for (const [taker, count] of queue?.share(offer.handler, offer, offer.count, rankOf(run), reporters) ??
        [])
        leases.push(this.leaseJob(taker, run.id, offer.handler, offer, count));
    }
    return leases;
  }

  /** Whether no worker here is likely to take the offer soon. */
  isCold(run: Run, { queue, handler }: Offer, nowMs: number): boolean {
    if (this.unserved.has(run.id)) return true;
    const crews = this.queue(run.origin.namespace, queue)?.crewsFor(handler) ?? [];
    return crews.every((crew) => crew.fullForMs(nowMs) > TIMING.coldLaneMs);
  }

  /** Replaces what the run has ready here. */
  offer(run: Run, offers: readonly Offer[]): void {
    this.withdraw(run.id);
    if (offers.length === 0) return;
    const all: Ready[] = [];
    for (const { queue: name, handler, suspect, count, bytesEach } of offers) {
      const queue = this.queue(run.origin.namespace, name);
      const lane = queue?.lane(handler, suspect);
      if (!lane) {
        this.unserved.add(run.id);
        continue;
      }
      const ready = { runId: run.id, ...rankOf(run), lane, suspect, count, bytesEach };
      all.push(ready);
      lane.ready.set(ready, undefined);
      queue?.wake();
    }
    this.ready.set(run.id, all);
  }

  withdraw(runId: string): void {
    const all = this.ready.get(runId);
    if (!all) return;
    this.ready.delete(runId);
    this.unserved.delete(runId);
    for (const ready of all) ready.lane.ready.delete(ready);
  }

  /** A run of this rank was listed in the store. */
  listed(lane: string, rank: Rank): void {
    const { namespace, queue: name, handler, suspect } = partsOfLane(lane);
    const queue = this.queue(namespace, name);
    queue?.lane(handler, suspect)?.noteListed(rank);
    queue?.wake();
  }

  /** Looks for listed runs that no notice told of, and forgets queues that are no longer served. */
  async recheck(): Promise<void> {
    const all = [...this.queues].flatMap(([namespace, queues]) =>
      Array.from(queues, ([name, queue]) => ({ namespace, name, queue })),
    );
    const recheckRest = async (): Promise<void> => {
      for (let next = all.pop(); next; next = all.pop()) {
        const { namespace, name, queue } = next;
        await queue.recheck((crew) =>
          this.handlers.add(namespace, -HANDLERS_PER_CREW - crew.handlers.size, 0),
        );
        const queues = this.queues.get(namespace);
        if (queue.crews.size === 0 && queues?.get(name) === queue) queues.delete(name);
        if (queues?.size === 0) this.queues.delete(namespace);
      }
    };
    await Promise.all(Array.from({ length: RECHECKS_AT_ONCE }, recheckRest));
  }

  closeAll(): void {
    for (const queues of this.queues.values()) {
      for (const { crews } of queues.values())
        for (const { members } of crews.values()) for (const taker of members) taker.close();
    }
  }

  private queue(namespace: string, name: string): TaskQueue | undefined {
    return this.queues.get(namespace)?.get(name);
  }

  private addQueue(namespace: string, name: string): TaskQueue {
    const queue = new TaskQueue(this.context, namespace, name, {
      adopt: (runs) => this.hooks.adopt(runs),
      lease: (taker, ready, count) =>
        this.hooks.enqueue(
          addressOf(ready.runId),
          this.leaseJob(taker, ready.runId, ready.lane.handler, ready, count),
        ),
    });
    this.queues.set(namespace, (this.queues.get(namespace) ?? new Map<string, TaskQueue>()).set(name, queue));
    return queue;
  }

  private leaseJob(
    taker: Taker,
    runId: string,
    handler: string,
    kind: TaskKind,
    count: number,
  ): Job<LeasedTask[]> {
    const { namespace, queue, workerId, costs } = taker.worker;
    const reservation = taker.reserve(runId, kind, count);
    this.queue(namespace, queue)?.served(taker);
    return {
      act: actOn(byId(namespace, runId), {
        kind: "lease",
        queue,
        handler,
        suspect: kind.suspect,
        declaredCost: costs.get(handler) ?? 0,
        workerId,
        maxTasks: count,
        maxBytes: reservation.maxBytes,
        peers: reservation.peers,
        limited: this.hooks.limited(namespace),
      }),
      done: (_revision, tasks) => reservation.settle(tasks),
      fail: (error): void => {
        logFailure(this.context, "a task could not be leased", runId)(error);
        reservation.settle([]);
      },
    };
  }
}
