import type { ClaimedRun, Rank } from "../../store/store.js";
import { laneOf } from "../commit/lanes.js";
import { type Context, logFailure } from "../support/context.js";
import { TIMING } from "../support/timing.js";
import { type Crew, roomIn, spread } from "./crew.js";
import { Lane, outranks, type Ready } from "./lane.js";
import type { Taker, TaskKind } from "./taker.js";

/** A search and a few claims. A poll that does not wait answers after this many, whatever they brought. */
const READS_PER_LOOK = 4;
const LARGEST_CLAIM = 1000;
const PAUSE_AFTER_FAILURE_MS = 500;

export interface QueueHooks {
  /** Has this replica track claimed runs, and so offer their tasks. See `Tracker.adopt`. */
  adopt(runs: ClaimedRun[]): Promise<number | undefined>;
  lease(taker: Taker, ready: Ready, count: number): void;
}

/** A taker's place in its queue. */
export interface Seat {
  /** The taker may have room again. */
  wake(): void;
  /** It has none for now. */
  shut(): void;
  /** Calls back once the taker has been offered all that there is. */
  onceServed(callback: () => void): void;
  leave(): void;
}

/** The takers and the tasks of one queue. Tasks go out by urgency, each to the least busy taker that serves it. */
export class TaskQueue {
  /** By their handlers. */
  readonly crews = new Map<string, Crew>();
  /** Only those that have had tasks lately, so that an idle handler costs nothing. */
  private readonly lanes = new Map<string, Lane>();
  private readonly looks = new Map<Taker, { crew: Crew; untilRead: number; callback: () => void }>();
  private scheduled = false;
  /** The store has just failed. */
  private paused = false;

  constructor(
    private readonly context: Context,
    private readonly namespace: string,
    private readonly name: string,
    private readonly hooks: QueueHooks,
  ) {}

  seat(taker: Taker, crew: Crew): Seat {
    const shut = (): void => crew.shut(taker, this.context.clock.nowMs());
    crew.members.add(taker);
    return {
      wake: (): void => {
        if (crew.members.has(taker)) crew.open.add(taker);
        this.wake();
      },
      shut,
      onceServed: (callback) =>
        this.looks.set(taker, { crew, untilRead: crew.reads + READS_PER_LOOK, callback }),
      leave: (): void => {
        shut();
        crew.members.delete(taker);
        this.looks.delete(taker);
      },
    };
  }

  crewsFor(handler: string, unless?: (crew: Crew) => boolean): Crew[] {
    const crews: Crew[] = [];
    for (const crew of this.crews.values())
      if (crew.handlers.has(handler) && !unless?.(crew)) crews.push(crew);
    return crews;
  }

  /** Undefined if nobody here serves the handler. */
  lane(handler: string, suspect: boolean): Lane | undefined {
    const key = laneOf(this.namespace, this.name, handler, suspect);
    let lane = this.lanes.get(key);
    if (!lane && this.crewsFor(handler).length > 0) {
      lane = new Lane(this.context, key, handler, suspect, (runs) => this.hooks.adopt(runs));
      this.lanes.set(key, lane);
    }
    return lane;
  }

  /** Shares out the tasks that a turn has made ready, among takers that know of nothing more urgent. */
  share(
    handler: string,
    kind: TaskKind,
    count: number,
    rank: Rank,
    reporters: readonly Taker[],
  ): Map<Taker, number> {
    const crews = this.crewsFor(handler, (crew) => !crew.searched || this.hasMoreUrgent(crew, rank, kind));
    const shares = new Map<Taker, number>();
    let left = count;
    // A worker that has just finished a task of the run has a slot free, and the run's state.
    for (const taker of reporters) {
      const share = shares.get(taker) ?? 0;
      if (left === 0 || taker.roomFor(kind) <= share || !crews.some(({ members }) => members.has(taker)))
        continue;
      shares.set(taker, share + 1);
      left--;
    }
    if (left > 0) spread(crews, kind, left, shares);
    return shares;
  }

  served(taker: Taker): void {
    for (const crew of this.crews.values())
      if (crew.open.has(taker)) crew.served(taker, this.context.clock.nowMs());
  }

  /** Serves its takers once the input that has arrived is handled: what follows from a result needs no commit of its own. */
  wake(): void {
    if (this.scheduled) return;
    this.scheduled = true;
    this.context.host.defer(() => {
      this.scheduled = false;
      this.serve();
    });
  }

  /** Looks for listed runs that no notice told of, and forgets what is no longer used. */
  async recheck(onDisbanded: (crew: Crew) => void): Promise<void> {
    const nowMs = this.context.clock.nowMs();
    for (const [key, crew] of this.crews) {
      if (crew.fullForMs(nowMs) <= TIMING.recheckMs) await this.search(crew);
      else if (crew.members.size > 0) crew.searched = false;
      else if (this.crews.delete(key)) onDisbanded(crew);
    }
    for (const [key, lane] of this.lanes) {
      if (this.crewsFor(lane.handler).length === 0) lane.listed = undefined;
      if (!lane.best && lane.claiming === 0) this.lanes.delete(key);
    }
  }

  /** Suspects are few, and wait for a taker that has room for one, so they hold up nothing else. */
  private hasMoreUrgent({ handlers }: Crew, rank: Rank, { suspect }: TaskKind): boolean {
    for (const lane of this.lanes.values())
      if ((suspect || !lane.suspect) && handlers.has(lane.handler) && outranks(lane.best, rank)) return true;
    return false;
  }

  private serve(): void {
    // These wait for the store, which may have something more urgent for them than what is ready.
    const reading = new Set<Crew>();
    for (const crew of this.crews.values()) {
      if (crew.searched || crew.open.size === 0) continue;
      reading.add(crew);
      if (!this.paused) void this.search(crew);
    }
    const lanes = new Set(this.lanes.values());
    const drawn = new Set<Lane>();
    for (let lane = mostUrgent(lanes); lane; lane = mostUrgent(lanes)) {
      if (this.serveFrom(lane, reading)) drawn.add(lane);
      else lanes.delete(lane);
    }
    for (const lane of drawn) lane.justClaimed = false;
    for (const [taker, { crew, untilRead, callback }] of this.looks) {
      if (reading.has(crew) && crew.reads < untilRead && !this.paused) continue;
      this.looks.delete(taker);
      callback();
    }
  }

  /** Says whether it has handed out tasks. */
  private serveFrom(lane: Lane, reading: Set<Crew>): boolean {
    const crews = this.crewsFor(lane.handler, (crew) => reading.has(crew));
    const ready = lane.next;
    if (!ready) {
      const kind = { suspect: lane.suspect, bytesEach: 0 };
      const waiting = crews.filter((crew) => roomIn([crew], kind, 1) > 0);
      for (const crew of waiting) reading.add(crew);
      if (waiting.length > 0 && lane.claiming === 0 && !this.paused)
        void this.read(waiting, lane.claim(roomIn(waiting, kind, LARGEST_CLAIM)));
      return false;
    }
    const shares = new Map<Taker, number>();
    spread(crews, ready, ready.count, shares);
    if (shares.size === 0) return false;
    // The commit of the lease offers again whatever is left.
    lane.ready.delete(ready);
    for (const [taker, count] of shares) this.hooks.lease(taker, ready, count);
    return true;
  }

  /** One query finds which of the crew's lanes have runs listed, so idle handlers cost no query of their own. */
  private async search(crew: Crew): Promise<void> {
    if (crew.searching) return;
    crew.searching = true;
    const kinds = new Map<string, [handler: string, suspect: boolean]>();
    for (const handler of crew.handlers) {
      for (const suspect of [false, true])
        kinds.set(laneOf(this.namespace, this.name, handler, suspect), [handler, suspect]);
    }
    const rank = async (key: string): Promise<void> =>
      this.lane(...(kinds.get(key) ?? ["", false]))?.claim(0);
    const searching = this.context.store.listedLanes([...kinds.keys()]).then(async (keys) => {
      await Promise.all(keys.map(rank));
      crew.searched = true;
    });
    await this.read([crew], searching);
    crew.searching = false;
  }

  private async read(crews: readonly Crew[], reading: Promise<void>): Promise<void> {
    await reading.catch((error: unknown) => {
      logFailure(this.context, "a queue could not be read")(error);
      this.pause();
    });
    for (const crew of crews) crew.reads++;
    this.wake();
  }

  private pause(): void {
    if (this.paused) return;
    this.paused = true;
    this.context.host.setTimer(PAUSE_AFTER_FAILURE_MS, () => {
      this.paused = false;
      this.wake();
    });
  }
}

function mostUrgent(lanes: Iterable<Lane>): Lane | undefined {
  let found: Lane | undefined;
  for (const lane of lanes) if (outranks(lane.best, found?.best)) found = lane;
  return found;
}
