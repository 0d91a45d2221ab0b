import { AsyncResource } from "node:async_hooks";
import type { Part, StreamedReply } from "./framework.js";
import type { Listener } from "./model-step.js";

/** They hold none of the answer, so a call that fails after them can still be tried again. */
const PREAMBLE = new Set<Part["type"]>(["stream-start", "response-metadata", "ping", "raw"]);
/** The framework acts on them: it asks for approval, runs tools, or calls the model again. */
const ACTIONS = new Set<Part["type"]>(["tool-call", "tool-approval-request", "finish"]);

/** Passes a reply on to `streamText` as it arrives, except what must wait until its step is stored. */
export class Relay implements Listener {
  hasDelivered = false;
  /** Rejects if the step fails before any of it has been passed on. */
  readonly reply: Promise<StreamedReply>;
  private readonly held: Part[] = [];
  private isHolding = false;
  private controller: ReadableStreamDefaultController<Part> | undefined;
  private open!: () => void;
  private refuse!: (error: unknown) => void;

  constructor() {
    const stream = new ReadableStream<Part>({
      start: (controller) => void (this.controller = controller),
      // The step goes on without a reader, since the call is being paid for.
      cancel: () => (this.controller = undefined),
    });
    this.reply = new Promise((resolve, reject) => {
      this.open = () => resolve({ stream });
      this.refuse = reject;
    });
  }

  /** Bound to where the relay was made. Otherwise the code that reads the stream would count as inside the model's step. */
  readonly hear = AsyncResource.bind((part: Part): void => {
    this.held.push(part);
    this.isHolding ||= ACTIONS.has(part.type);
    if (!this.isHolding && (this.hasDelivered || !PREAMBLE.has(part.type))) this.deliver(this.held.splice(0));
  });

  end(stored: readonly Part[]): void {
    this.deliver(this.hasDelivered ? this.held : stored);
    this.controller?.close();
  }

  fail(error: unknown): void {
    if (this.hasDelivered) this.controller?.error(error);
    else this.refuse(error);
  }

  private deliver(parts: readonly Part[]): void {
    this.hasDelivered = true;
    this.open();
    for (const part of parts) this.controller?.enqueue(part);
  }
}
