import type { DispatchRequest } from "@weir/sdk/proto";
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
 * until its call ends.
 */
export class HeldRequests {
  private readonly held = new Map<Message, { readonly place: Place; calls: number }>();
  private readonly wireBytes = new WeakMap<Message, number>();

  constructor(private readonly admission: Admission) {}

  /** Takes a long input that has been read out of its message, so that only the bytes that it came in are kept. */
  dropInput(call: Call, own: DispatchRequest): void {
    const { value } = own.initialState;
    if (typeof value !== "string" || value.length < SMALL_BYTES_PER_CALL) return;
    this.wireBytesOf(call.batch ?? own);
    own.initialState = { case: undefined };
  }

  /** Returns the function that lets go, or undefined if there is no room. The calls of a batch count it once. */
  hold(call: Call, own: Message): (() => void) | undefined {
    const request = call.batch ?? own;
    let entry = this.held.get(request);
    if (!entry) {
      // grpc-js keeps the bytes twice: as the pieces that arrived, and joined.
      const bytes = heapBytes(request) + 2 * this.wireBytesOf(request);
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

  private wireBytesOf(request: Message): number {
    const bytes = this.wireBytes.get(request) ?? weigh(request);
    this.wireBytes.set(request, bytes);
    return bytes;
  }
}
