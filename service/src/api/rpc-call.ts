import type { Cancellation } from "../runtime/replica.js";
import type { Admission } from "./admission.js";
import type { Call } from "./route.js";
import type { Entrance, Semaphore } from "./semaphore.js";
import { namespaceOf } from "./validate.js";

/** A call as its handler has it: in a namespace, and with the room that its RPC is given in the table. */
export class RpcCall implements Call {
  readonly namespace: string;
  readonly cancellation: Cancellation;
  readonly closed: Cancellation | undefined;
  readonly requests: Call["requests"];
  readonly batch: Call["batch"];
  readonly actor: string | undefined;
  readonly caller: Call["caller"];

  constructor(
    private readonly call: Call,
    private readonly admission: Admission,
    private readonly semaphore: Semaphore,
  ) {
    this.namespace = namespaceOf(call);
    ({
      cancellation: this.cancellation,
      closed: this.closed,
      requests: this.requests,
      batch: this.batch,
      actor: this.actor,
      caller: this.caller,
    } = call);
  }

  get traceparent(): string | undefined {
    return this.call.traceparent;
  }

  /** For a call that holds its room for as long as it likes. */
  get room(): Entrance {
    return this.semaphore.of(this);
  }

  header(name: string): string | undefined {
    return this.call.header(name);
  }

  /** Does work that holds this much of users' data, once there is room for it. See `Admission.run`. */
  admit<T>(bytes: number, work: () => Promise<T>, calls?: number, onTimeout?: () => void): Promise<T> {
    return this.admission.run(this.room, bytes, work, calls, onTimeout);
  }
}
