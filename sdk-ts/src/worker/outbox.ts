import { inBatches } from "../transport/messages.js";
import type { Attempt } from "./attempt.js";
import { type Parcel, PARTS } from "./parcel.js";

/** With several requests under way, the worker, the replica and the database can each be busy with one. */
export const RESULTS_PER_REQUEST = 128;
/** Most handlers report a cost and then return. This wait lets their results carry it, and saves a commit. */
const COST_WAIT_MS = 10;
const COST_EVERY_MS = 100;

type Part = (typeof PARTS)[number];

/** What the service has yet to be told. */
export class Outbox {
  private readonly due: Record<Part, Set<Attempt>> = {
    results: new Set(),
    heartbeats: new Set(),
    costs: new Set(),
    starting: new Set(),
  };

  get owesCosts(): boolean {
    return this.due.costs.size > 0;
  }

  /** When the first cost that is held back is due. */
  get costDueAtMs(): number {
    let atMs = Infinity;
    for (const { costDueAtMs } of this.due.costs) atMs = Math.min(atMs, costDueAtMs);
    return atMs;
  }

  add(part: Exclude<Part, "costs">, attempt: Attempt): void {
    this.due[part].add(attempt);
    // A result carries the cost.
    if (part === "results") this.dropCost(attempt);
  }

  dropCost(attempt: Attempt): void {
    this.due.costs.delete(attempt);
  }

  addCost(attempt: Attempt): void {
    if (this.due.costs.has(attempt) || this.due.results.has(attempt)) return;
    attempt.costDueAtMs = Math.max(attempt.costDueAtMs + COST_EVERY_MS, performance.now() + COST_WAIT_MS);
    this.due.costs.add(attempt);
  }

  /** Takes back what never got through. Its heartbeats are not among that, as every attempt that moves gets a new one. */
  restore({ results = [], costs = [], starting = [] }: Parcel): void {
    for (const attempt of costs) this.due.costs.add(attempt);
    for (const attempt of starting) if (!attempt.result && !attempt.confirmed) this.add("starting", attempt);
    // A busy replica may refuse a large result for longer than its lease lasts.
    for (const attempt of results)
      for (const part of ["heartbeats", "results"] as const) this.add(part, attempt);
  }

  /** Empties the outbox into requests, by where each attempt's news must go. */
  pack<Route>(routeOf: (attempt: Attempt) => Route): [Route, Parcel][] {
    const nowMs = performance.now();
    const parcels: [Route, Parcel][] = [];
    for (const part of PARTS) {
      if (this.due[part].size === 0) continue;
      const byRoute = new Map<Route, Attempt[]>();
      for (const attempt of this.due[part]) {
        if (part === "costs" && attempt.costDueAtMs > nowMs + 1) continue;
        this.due[part].delete(attempt);
        const route = routeOf(attempt);
        if (!byRoute.get(route)?.push(attempt)) byRoute.set(route, [attempt]);
      }
      const isResults = part === "results";
      const bytesOf = ({ leased, result }: Attempt): number =>
        leased.token.length + (isResults ? (result?.bytes ?? 0) : 0);
      for (const [route, attempts] of byRoute) {
        for (const batch of inBatches(attempts, bytesOf, isResults ? RESULTS_PER_REQUEST : undefined))
          parcels.push([route, { [part]: batch }]);
      }
    }
    return parcels;
  }
}
