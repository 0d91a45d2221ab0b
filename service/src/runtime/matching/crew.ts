import { ANY_TASK, type Taker, type TaskKind } from "./taker.js";

/** How many takers a task looks at for the least busy one. They take turns at being looked at. */
const CHOICES = 4;

/** The takers of one queue that serve the same handlers. */
export class Crew {
  readonly members = new Set<Taker>();
  /** The members that may have room, in the order of their turns. */
  readonly open = new Set<Taker>();
  /** What the store lists for its handlers is known. */
  searched = false;
  searching = false;
  /** Counts the reads of the store that it has waited for. */
  reads = 0;
  /** When a member last had room. */
  private openAtMs = 0;

  constructor(readonly handlers: ReadonlySet<string>) {}

  /** For how long none of its members has had room. */
  fullForMs(nowMs: number): number {
    return this.open.size > 0 ? 0 : nowMs - this.openAtMs;
  }

  shut(taker: Taker, nowMs: number): void {
    if (this.open.delete(taker)) this.openAtMs = nowMs;
  }

  /** Sends a taker that has been given tasks to the back of the line, or out of it. */
  served(taker: Taker, nowMs: number): void {
    if (taker.roomFor(ANY_TASK) <= 0) this.shut(taker, nowMs);
    else if (this.open.size > 1 && this.open.delete(taker)) this.open.add(taker);
  }
}

/** How many of these tasks the crews would take, counted up to `most`. */
export function roomIn(crews: readonly Crew[], kind: TaskKind, most: number): number {
  let room = 0;
  for (const { open } of crews) {
    for (const taker of open) if ((room += Math.max(0, taker.roomFor(kind))) >= most) return most;
  }
  return room;
}

/** Adds up to `count` tasks to `shares`, spread over the least busy takers of the crews. */
export function spread(
  crews: readonly Crew[],
  kind: TaskKind,
  count: number,
  shares: Map<Taker, number>,
): void {
  const candidates: { taker: Taker; room: number; busy: number }[] = [];
  for (const { open } of crews) {
    const most = candidates.length + Math.max(count, CHOICES);
    for (const taker of open) {
      const share = shares.get(taker) ?? 0;
      const room = taker.roomFor(kind) - share;
      if (room > 0 && candidates.push({ taker, room, busy: taker.busy + share }) >= most) break;
    }
  }
  const chosen = candidates.sort((a, b) => a.busy - b.busy).slice(0, count);
  // Those with the least room go first, so that the others get what they cannot take.
  chosen.sort((a, b) => a.room - b.room);
  let left = count;
  for (const [index, { taker, room }] of chosen.entries()) {
    const share = Math.min(room, Math.ceil(left / (chosen.length - index)));
    shares.set(taker, (shares.get(taker) ?? 0) + share);
    left -= share;
  }
}
