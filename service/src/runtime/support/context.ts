import { Refusal } from "../../engine/support/errors.js";
import { type Notice, type Store, StoreError } from "../../store/store.js";
import type { Clock } from "./clock.js";
import type { Host } from "./host.js";
import type { Io } from "./io.js";
import type { Observer } from "./observer.js";

export interface Log {
  debug(details: object, message: string): void;
  info(details: object, message: string): void;
  warn(details: object, message: string): void;
  error(details: object, message: string): void;
}

/** What every part of one replica shares. */
export interface Context {
  readonly replicaId: string;
  readonly host: Host;
  readonly clock: Clock;
  readonly log: Log;
  /** For the few calls that are not worth batching. */
  readonly store: Store;
  readonly io: Io;
  readonly observer: Observer | undefined;
  closed: boolean;
}

/** For work that no caller waits for, and that is tried again if it is still owed. */
export function logFailure({ log }: Context, what: string, runId?: string): (error: unknown) => void {
  return (error) => {
    if (error instanceof StoreError || error instanceof Refusal)
      log.debug({ runId, reason: error.message }, what);
    else log.error({ runId, err: error }, what);
  };
}

/** Runs a job again and again, with a pause after each time, until the replica closes. */
export function repeat(
  context: Context,
  pauseMs: number,
  what: string,
  job: () => Promise<void> | void,
): void {
  const once = async (): Promise<void> => {
    if (context.closed) return;
    try {
      await job();
    } catch (error) {
      logFailure(context, what)(error);
    }
    context.host.setTimer(pauseMs, () => void once());
  };
  void once();
}

/** Tells the other replicas, and does not wait. */
export function postNotice(context: Context, notice: Notice): void {
  context.io.postNotice.add(notice).catch(logFailure(context, "a notice was lost"));
}
