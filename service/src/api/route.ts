import type { DescMethod, Message } from "@bufbuild/protobuf";
import type { BatchRequest } from "@weir/sdk/proto";
import type { Cancellation } from "../runtime/replica.js";
import type { Caller } from "./access/caller.js";
import type { Intake } from "./intake.js";

/** The largest request that either port reads. */
export const MAX_REQUEST_BYTES = 8 * 1024 * 1024;

/** What a handler may know of a call, whatever its protocol. */
export interface Call {
  header(name: string): string | undefined;
  /** Cancelled when the caller goes away or its deadline passes; never on success. */
  readonly cancellation: Cancellation;
  /** Cancelled once the port holds nothing more of the call: all that it sent has left, or never will. */
  readonly closed?: Cancellation | undefined;
  /** Where the caller streams too: its requests after the first. */
  readonly requests?: AsyncIterable<Message> | undefined;
  /** Set for one of the calls of a batch. The whole request is kept for as long as any of them goes on. */
  readonly batch?: BatchRequest | undefined;
  /** Who calls, where callers are authenticated. */
  readonly actor?: string;
  readonly caller?: Caller;
  /** The W3C trace context that a run dispatched by this call continues. */
  readonly traceparent?: string;
}

/** Calls back once the port has let go of all that the call sent, however slow the caller is to read it. */
export function onceSent({ closed }: Call, callback: () => void): void {
  if (closed?.cancelled === false) closed.onCancel(callback);
  else callback();
}

/** One RPC, which is "unary" if it has one response. Its handler validates the request, and throws nothing but ConnectError. */
export type Route =
  | { kind: "unary"; method: DescMethod; handle(request: Message, call: Call): Promise<Message> }
  | { kind: "stream"; method: DescMethod; handle(request: Message, call: Call): AsyncIterable<Message> };

/** The service, as its two ports see it. */
export interface Api {
  readonly routes: readonly Route[];
  /** Sees each request before its route does. */
  readonly intake?: Intake;
  /** Every route needs a token. */
  readonly authenticates?: boolean;
  /** Prometheus's text, unless metrics are off. Takes the header "authorization", and throws ConnectError. */
  readonly metrics?: (authorization: string | undefined) => Promise<string>;
  /** False while the database does not answer, and once draining has begun. */
  ready(): boolean;
  /** Turns unready, refuses new calls, and ends held calls and streams so that clients resume elsewhere. */
  drain(): void;
  /** Finishes commits and headers, then closes the database. Call it after the ports have closed. */
  close(): Promise<void>;
}
