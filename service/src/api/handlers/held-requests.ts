import type { Message } from "@bufbuild/protobuf";
import { heapBytes } from "../../engine/support/heap-bytes.js";
import type { Admission } from "../admission.js";
import type { Call } from "../route.js";
import type { Place } from "../semaphore.js";
import { weigh } from "./messages.js";

/** More than a request takes that only names a run. */
const SMALL_BYTES_PER_CALL = 3072;

/**
 * Counts the requests of the calls that wait. The libraries of both ports keep a request, as bytes and as a message,
 * until its call ends, so a dispatch that waits holds its input all the while.
 */
export class HeldRequests {
  private readonly held = new Map<Message, { readonly place: Place; calls: number }>();

  constructor(private readonly admission: Admission) {}

  /** Returns the function that lets go, or undefined if there is no room. The calls of a batch count it once. */
  hold(call: Call, own: Message): (() => void) | undefined {
    const request = call.batch ?? own;
    let entry = this.held.get(request);
    if (!entry) {
      // grpc-js keeps the bytes twice: as the pieces that arrived, and joined.
      const bytes = heapBytes(request) + 2 * weigh(request);
      const small = bytes <= SMALL_BYTES_PER_CALL * (call.batch?.calls.length ?? 1);
      const place = (small ? this.admission.followers : this.admission.largeRequests)
        .of(call)
        .tryEnter(0, bytes);
      if (!place) return undefined;
      this.held.set(request, (entry = { place, calls: 0 }));
    }
    entry.calls++;
    return () => {
      if (--entry.calls > 0) return;
      this.held.delete(request);
      entry.place.leave();
    };
  }
}
