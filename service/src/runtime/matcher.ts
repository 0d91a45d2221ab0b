import type { LeasedTask, LeaseTasks } from "../engine/commands/lease.js";
import { Refusal } from "../engine/errors.js";
import { addressOf } from "../engine/ids.js";
import { type Offer, offersOf } from "../engine/owed.js";
import type { Run } from "../engine/run.js";
import type { Rank } from "../store/store.js";
import { type Context, logFailure } from "./context.js";
import { laneOf, laneOfOffer, rankOf } from "./head.js";
import { actOn, byId, type Job } from "./jobs.js";
import { Lane, outranks, type Ready, UNSEEN } from "./lane.js";
import { Poll, type PollRequest } from "./poll.js";
import { TIMING } from "./timing.js";

const MAX_LANES = 20_000;

export interface MatcherHooks {
  enqueue(address: string, job: Job): void;
  /** Takes claimed runs into this replica's care, which offers their tasks. See `Keeper.adopt`. */
  adopt(runIds: string[]): Promise<number | undefined>;
  limited(namespace: string): LeaseTasks["limited"];
}

/** Brings polls and tasks together. It only proposes leases: the engine decides them, in a run's turn. */
export class Matcher {
  private readonly lanes = new Map<string, Lane>();
  private readonly ready = new Map<string, Ready[]>();

  constructor(
    private readonly context: Context,
    private readonly hooks: MatcherHooks,
  ) {}

  open(request: PollRequest, waits: boolean): Poll {
    const lanes = Array.from(request.costs.keys(), (handler) => this.laneFor(request, handler));
    const poll = new Poll(request, lanes, waits);
    // The results that came with it are decided first: what follows from them needs no commit of its own.
    poll.hold();
    this.context.host.defer(() => {
      this.fill(poll);
      poll.letGo();
    });
    return poll;
  }

  /** Leases, for the turn under way, to polls that know of nothing more urgent. */
  leases(run: Run, nowMs: number, jobs: readonly Job[]): Job[] {
    const rank = rankOf(run);
    const leases: Job[] = [];
    for (const offer of offersOf(run, nowMs)) {
      const lane = this.lanes.get(laneOfOffer(run, offer));
      if (!lane) continue;
      let left = offer.count;
      const tryPoll = (poll: Poll | undefined): boolean => {
        if (!poll?.takes(offer.bytesEach) || !poll.lanes.includes(lane)) return false;
        if (poll.lanes.some(({ best }) => outranks(best, rank))) return false;
        const count = Math.min(left, poll.room);
        leases.push(this.leaseJob(poll, run.id, lane, count, offer.bytesEach));
        return (left -= count) === 0;
      };
      if (!jobs.some(({ poll }) => tryPoll(poll))) for (const poll of lane.waiting) if (tryPoll(poll)) break;
    }
    return leases;
  }

  /** Whether no worker here is likely to take the offer soon. */
  isCold(run: Run, offer: Offer, nowMs: number): boolean {
    return (this.lanes.get(laneOfOffer(run, offer))?.unpolledForMs(nowMs) ?? Infinity) > TIMING.coldLaneMs;
  }

  /** Replaces what the run has ready here. */
  offer(run: Run, offers: readonly Offer[]): void {
    this.withdraw(run.id);
    if (offers.length === 0) return;
    const all = offers.flatMap((offer): Ready[] => {
      const lane = this.lanes.get(laneOfOffer(run, offer));
      return lane
        ? [{ runId: run.id, ...rankOf(run), lane, count: offer.count, bytesEach: offer.bytesEach }]
        : [];
    });
    this.ready.set(run.id, all);
    for (const ready of all) ready.lane.ready.set(ready, undefined);
    for (const { lane } of all) this.wake(lane);
  }

  withdraw(runId: string): void {
    const all = this.ready.get(runId);
    if (!all) return;
    this.ready.delete(runId);
    for (const ready of all) ready.lane.ready.delete(ready);
  }

  /** A run of this rank was listed in the store. */
  listed(key: string, rank: Rank): void {
    const lane = this.lanes.get(key);
    if (!lane) return;
    lane.noteListed(rank);
    this.wake(lane);
  }

  /** Looks for listed runs that no notice told of, and forgets lanes that are no longer polled. */
  recheck(): void {
    const nowMs = this.context.clock.nowMs();
    for (const lane of this.lanes.values()) {
      const unpolledMs = lane.unpolledForMs(nowMs);
      if (unpolledMs <= TIMING.recheckMs) {
        lane.claim(0).then(this.wake.bind(this, lane), logFailure(this.context, "a lane could not be read"));
      } else if (lane.ready.size === 0) {
        this.lanes.delete(lane.key);
      } else {
        lane.noteListed(UNSEEN);
      }
    }
  }

  closeWaiting(): void {
    for (const lane of this.lanes.values()) for (const poll of lane.waiting) poll.close();
  }

  private laneFor({ namespace, queue }: PollRequest, handler: string): Lane {
    const key = laneOf(namespace, queue, handler);
    let lane = this.lanes.get(key);
    if (!lane) {
      if (this.lanes.size >= MAX_LANES)
        throw new Refusal("overloaded", "too many handlers are being polled for");
      lane = new Lane(this.context, key, handler, (runIds) => this.hooks.adopt(runIds));
      this.lanes.set(key, lane);
    }
    return lane;
  }

  private wake(lane: Lane): void {
    for (const poll of lane.waiting) {
      if (!lane.best) return;
      this.fill(poll);
    }
  }

  /** Gives the poll the most urgent tasks of its lanes, claiming from the store when those are there. */
  fill(poll: Poll, claimsLeft = poll.waits ? Infinity : 3): void {
    while (poll.takes(0)) {
      let ready: Ready | undefined;
      let listedIn: Lane | undefined;
      for (const lane of poll.lanes) {
        if (outranks(lane.ready.minKey(), ready)) ready = lane.ready.minKey();
        // Claimed runs that are left waiting get listed again, so a poll that chased each new listing would starve.
        if (poll.claimed.has(lane) && lane.ready.size > 0) continue;
        if (outranks(lane.listed, listedIn?.listed)) listedIn = lane;
      }
      if (listedIn && claimsLeft > 0 && !poll.closing && outranks(listedIn.listed, ready)) {
        void this.claimFor(poll, listedIn, claimsLeft - 1);
        return;
      }
      if (!ready || !poll.takes(ready.bytesEach)) return;
      const { runId, lane, count, bytesEach } = ready;
      // The commit of the lease offers again whatever is left.
      lane.ready.delete(ready);
      this.hooks.enqueue(
        addressOf(runId),
        this.leaseJob(poll, runId, lane, Math.min(count, poll.room), bytesEach),
      );
    }
  }

  private async claimFor(poll: Poll, lane: Lane, claimsLeft: number): Promise<void> {
    const unseen = poll.lanes.filter(({ listed }) => listed === UNSEEN);
    poll.hold();
    poll.claiming = true;
    if (unseen.length === 0) poll.claimed.add(lane);
    try {
      await (unseen.length > 0 ? Promise.all(unseen.map((each) => each.claim(0))) : lane.claim(poll.room));
      poll.claiming = false;
      this.fill(poll, claimsLeft);
    } catch (error) {
      logFailure(this.context, "tasks could not be claimed")(error);
      poll.claiming = false;
      poll.close();
    }
    poll.letGo();
  }

  private leaseJob(
    poll: Poll,
    runId: string,
    { handler }: Lane,
    maxTasks: number,
    bytesEach: number,
  ): Job<LeasedTask[]> {
    const { namespace, queue, workerId, costs } = poll.request;
    const maxBytes = Math.max(bytesEach, Math.min(poll.bytes, maxTasks * bytesEach));
    const declaredCost = costs.get(handler) ?? 0;
    poll.room -= maxTasks;
    poll.bytes -= maxBytes;
    poll.hold();
    const settle = (tasks: readonly LeasedTask[]): void => {
      poll.room += maxTasks - tasks.length;
      poll.bytes += tasks.reduce((unused, { bytes }) => unused - bytes, maxBytes);
      poll.tasks.push(...tasks);
      if (tasks.length === 0 && poll.tasks.length === 0) this.fill(poll);
      poll.letGo();
    };
    return {
      act: actOn(byId(namespace, runId), {
        kind: "lease",
        queue,
        handler,
        declaredCost,
        workerId,
        maxTasks,
        maxBytes,
        limited: this.hooks.limited(namespace),
      }),
      done(_head, tasks): void {
        settle(tasks);
      },
      fail: (error): void => {
        logFailure(this.context, "a task could not be leased", runId)(error);
        settle([]);
      },
    };
  }
}
