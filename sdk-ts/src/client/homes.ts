import type { Endpoint } from "../transport/endpoint.js";
import type * as pb from "../proto.js";
import { hasEnded } from "./run-info.js";
const MOST_RUNS = 10_000;

/** Where a client's live runs were dispatched, or first asked for. That replica has them in memory, and any other would have to read them. */
export class Homes {
  private readonly byRun = new Map<string, Endpoint>();

  of(runId: string | undefined): Endpoint | undefined {
    return runId === undefined ? undefined : this.byRun.get(runId);
  }

  note(run: pb.Run | undefined, endpoint: Endpoint | undefined): void {
    if (!run || !endpoint) return;
    if (hasEnded(run)) this.byRun.delete(run.id);
    else this.byRun.set(run.id, endpoint);
    // Forgetting costs each of them one read, and is far cheaper than keeping them in order of use.
    if (this.byRun.size > MOST_RUNS) this.byRun.clear();
  }
}
