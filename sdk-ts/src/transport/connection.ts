import { Readable, type Writable } from "node:stream";
import { setMaxListeners } from "node:events";
import {
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
} from "@bufbuild/protobuf";
import type { Metadata, ServiceError } from "@grpc/grpc-js";
import { WeirError } from "../errors.js";
import { Backoff } from "./backoff.js";
import { fromGrpcError, isTransient } from "./call-error.js";
import { Endpoint } from "./endpoint.js";
import { encode } from "./messages.js";
import { type ConnectionOptions, resolveOptions, type Settings } from "./options.js";

export type Method<Output extends DescMessage> = Pick<DescMethod, "parent" | "name"> & { output: Output };

export interface AttemptOptions {
  /** Infinity for none. Defaults to the attempt timeout. */
  timeoutMs?: number;
  /** Cancels the call. */
  signal?: AbortSignal;
  traceparent?: string;
  /** Where the call should go, unless that has lately failed. */
  endpoint?: Endpoint | undefined;
}

export interface Duplex {
  write(request: Uint8Array): void;
  /** Closes the sending side. */
  end(): void;
  /** Cancels the call. With a reason, its connection is taken for dead. */
  abandon(reason?: WeirError): void;
}

/** Calls, spread over the service's addresses. */
export class Connection {
  readonly settings: Settings;
  private readonly endpoints: Endpoint[];
  private readonly closing = new AbortController();
  private readonly calls = new Set<{ cancel(): void }>();
  private turn = 0;

  constructor(options: ConnectionOptions) {
    this.settings = resolveOptions(options);
    this.endpoints = this.settings.addresses.map((address) => new Endpoint(address, this.settings));
    setMaxListeners(0, this.closed);
  }

  get closed(): AbortSignal {
    return this.closing.signal;
  }

  unary<Output extends DescMessage>(
    method: Method<Output>,
    request: Uint8Array,
    options: AttemptOptions = {},
  ): Promise<MessageShape<Output>> {
    return new Promise((resolve, reject) => {
      const endpoint = this.pick(options);
      const call = endpoint.client.makeUnaryRequest(
        pathOf(method),
        asBuffer,
        (bytes) => fromBinary<Output>(method.output, bytes),
        request,
        this.headers(options),
        { deadline: this.deadline(options) },
        (error, response) => {
          forget();
          if (error) reject(this.failure(endpoint, error, options));
          else resolve(response as MessageShape<Output>);
        },
      );
      const forget = this.track(call, options);
    });
  }

  /** Sends requests as fast as the service takes them. What `requests` throws cancels the call, and passes through. */
  upload<Output extends DescMessage>(
    method: Method<Output>,
    requests: AsyncIterable<Uint8Array>,
    options: AttemptOptions,
  ): Promise<MessageShape<Output>> {
    return new Promise((resolve, reject) => {
      const endpoint = this.pick(options);
      const source = Readable.from(requests, { highWaterMark: 1 });
      const call = endpoint.client.makeClientStreamRequest(
        pathOf(method),
        asBuffer,
        (bytes) => fromBinary<Output>(method.output, bytes),
        this.headers(options),
        { deadline: this.deadline(options) },
        (error, response) => {
          forget();
          source.destroy();
          if (error) reject(this.failure(endpoint, error, options));
          else resolve(response as MessageShape<Output>);
        },
      );
      const forget = this.track(call, options);
      source
        .on("error", reject)
        .on("error", () => call.cancel())
        .pipe(call as Writable);
    });
  }

  /** With `silenceMs`, fails if it has to wait that long for a message. Leaving the loop cancels the call. */
  async *stream<Output extends DescMessage>(
    method: Method<Output>,
    request: Uint8Array,
    options: AttemptOptions & { silenceMs?: number } = {},
  ): AsyncGenerator<MessageShape<Output>, void> {
    const endpoint = this.pick(options);
    const call = endpoint.client.makeServerStreamRequest(
      pathOf(method),
      asBuffer,
      (bytes) => fromBinary<Output>(method.output, bytes),
      request,
      this.headers(options),
      { deadline: this.deadline(options) },
    );
    const forget = this.track(call, options);
    // The cancellation below raises an error after the loop has stopped listening.
    call.on("error", () => {});
    const { silenceMs } = options;
    const startTimer = (): NodeJS.Timeout | undefined =>
      silenceMs === undefined
        ? undefined
        : setTimeout(
            () => call.destroy(new WeirError("unavailable", `silent for ${silenceMs} ms`)),
            silenceMs,
          );
    let timer = startTimer();
    try {
      for await (const message of call) {
        clearTimeout(timer);
        yield message as MessageShape<Output>;
        timer = startTimer();
      }
    } catch (error) {
      throw this.failure(endpoint, error as ServiceError | WeirError, options);
    } finally {
      clearTimeout(timer);
      forget();
      call.cancel();
    }
  }

  /** Opens a stream both ways, to the address at this index or else to the next in turn. `onEnd` is called once. */
  duplex<Output extends DescMessage>(
    method: Method<Output>,
    index: number | undefined,
    onMessage: (message: MessageShape<Output>) => void,
    onEnd: (error?: Error) => void,
  ): Duplex {
    const endpoint = this.endpoints[index ?? -1] ?? this.pick({});
    const decode = (bytes: Buffer): MessageShape<Output> => fromBinary<Output>(method.output, bytes);
    const call = endpoint.client.makeBidiStreamRequest(pathOf(method), asBuffer, decode, this.headers({}));
    const forget = this.track(call, {});
    let open = true;
    const end = (cause?: ServiceError | WeirError): void => {
      if (!open) return;
      open = false;
      forget();
      onEnd(cause && this.failure(endpoint, cause, {}));
    };
    call.on("data", (message: MessageShape<Output>) => open && onMessage(message));
    call.on("error", end).on("status", () => setImmediate(end));
    return {
      write: (request) => void call.write(request),
      end: () => void call.end(),
      abandon(reason): void {
        end(reason);
        call.cancel();
      },
    };
  }

  /** A unary call that is safe to repeat, with its retries. */
  call<Input extends DescMessage, Output extends DescMessage>(
    method: Method<Output> & { input: Input },
    init: MessageInitShape<Input>,
    signal: AbortSignal | undefined,
  ): Promise<MessageShape<Output>> {
    const request = encode<Input>(method.input, init);
    return this.retrying(() => this.unary<Output>(method, request, { signal }), signal);
  }

  nextInTurn(): Endpoint {
    const next = (): Endpoint => this.endpoints[this.turn++ % this.endpoints.length] as Endpoint;
    for (let tried = 0; tried < this.endpoints.length; tried++) {
      const endpoint = next();
      if (endpoint.isFine) return endpoint;
    }
    return next();
  }

  backoff(signal: AbortSignal | undefined): Backoff {
    return new Backoff(this.settings, [this.closed, signal]);
  }

  /** Repeats an attempt, which must be safe to repeat, while it fails for a passing reason. */
  async retrying<T>(attempt: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    let backoff: Backoff | undefined;
    for (;;) {
      try {
        return await attempt();
      } catch (error) {
        await (backoff ??= this.backoff(signal)).after(error);
      }
    }
  }

  close(): void {
    if (this.closed.aborted) return;
    this.closing.abort(new WeirError("cancelled", "the client was closed"));
    for (const call of this.calls) call.cancel();
    for (const { client } of this.endpoints) client.close();
  }

  private pick({ signal, endpoint }: AttemptOptions): Endpoint {
    this.closed.throwIfAborted();
    signal?.throwIfAborted();
    return endpoint?.isFine ? endpoint : this.nextInTurn();
  }

  private headers({ traceparent }: AttemptOptions): Metadata {
    if (traceparent === undefined) return this.settings.metadata();
    const metadata = this.settings.metadata().clone();
    metadata.set("traceparent", traceparent);
    return metadata;
  }

  private deadline({ timeoutMs = this.settings.attemptTimeoutMs }: AttemptOptions): number {
    return Date.now() + timeoutMs;
  }

  private track(call: { cancel(): void }, { signal }: AttemptOptions): () => void {
    const cancel = (): void => call.cancel();
    this.calls.add(call);
    signal?.addEventListener("abort", cancel);
    return () => {
      this.calls.delete(call);
      signal?.removeEventListener("abort", cancel);
    };
  }

  private failure(endpoint: Endpoint, cause: ServiceError | WeirError, { signal }: AttemptOptions): Error {
    if (signal?.aborted) return signal.reason as Error;
    if (this.closed.aborted) return this.closed.reason as Error;
    const error = cause instanceof WeirError ? cause : fromGrpcError(cause);
    if (!isTransient(error)) return error;
    endpoint.noteFailure(cause instanceof WeirError || error.code === "deadline_exceeded");
    return new WeirError(error.code, `${endpoint.address}: ${error.message}`);
  }
}

function pathOf(method: Method<DescMessage>): string {
  return `/${method.parent.typeName}/${method.name}`;
}

function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}
