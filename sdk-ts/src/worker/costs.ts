import { setTimeout as sleep } from "node:timers/promises";
import { pauseMs } from "../transport/backoff.js";
import { inBatches } from "../transport/messages.js";
import type { Attempt } from "./attempt.js";

/** Most handlers report a cost and then return. This wait lets their results carry it, and saves a call. */
const WAIT_FOR_RESULT_MS = 10;

export interface CostListener {
  /** Sends the present totals of these attempts, and says whether the service took them. */
  send(attempts: Attempt[]): Promise<boolean>;
  /** Nothing is left to send, though the costs of this many attempts were given up. */
  idle(givenUp: number): void;
}

/** Sends costs as handlers report them, whatever has become of their attempts, until the service has them. */
export class Costs {
  busy = false;
  /** Cleared once the worker has stopped, so that a cost which comes later still is tried once. */
  retries = true;
  private readonly due = new Set<Attempt>();

  constructor(private readonly listener: CostListener) {}

  add(attempt: Attempt): void {
    this.due.add(attempt);
    if (!this.busy) void this.sendAll();
  }

  /** One round at a time, so that all that is reported during a round shares the next. */
  private async sendAll(): Promise<void> {
    this.busy = true;
    let givenUp = 0;
    for (let failures = 0; this.due.size > 0;) {
      await sleep(failures > 0 ? pauseMs(failures - 1) : WAIT_FOR_RESULT_MS);
      const unsent = [...this.due].filter((attempt) => attempt.hasUnsentCost);
      this.due.clear();
      const batches = inBatches(unsent, ({ leased }) => leased.token.length);
      const refused = (await Promise.all(batches.map((batch) => this.send(batch)))).flat();
      failures = refused.length > 0 ? failures + 1 : 0;
      if (this.retries) for (const attempt of refused) this.due.add(attempt);
      else givenUp += refused.length;
    }
    this.busy = false;
    this.listener.idle(givenUp);
  }

  /** Returns the attempts whose costs did not get through. */
  private async send(batch: Attempt[]): Promise<Attempt[]> {
    return (await this.listener.send(batch)) ? [] : batch;
  }
}
