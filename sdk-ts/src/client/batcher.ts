import type { DescField, DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { BinaryWriter, WireType } from "@bufbuild/protobuf/wire";
import type { Endpoint } from "../transport/endpoint.js";
import { WeirError } from "../errors.js";
import * as pb from "../proto.js";
import { callError } from "../transport/call-error.js";
import type { Connection } from "../transport/connection.js";
import { encode, inBatches } from "../transport/messages.js";
import { Homes } from "./homes.js";

const methods = pb.WorkflowService.method;

type Kind = "dispatch" | "signal" | "getRun";
type Request<K extends Kind> = MessageInitShape<(typeof methods)[K]["input"]>;
type Response<K extends Kind> = MessageShape<(typeof methods)[K]["output"]>;

interface Call {
  kind: Kind;
  request: Uint8Array;
  timeoutMs: number;
  signal: AbortSignal | undefined;
  traceparent: string | undefined;
  /** Set only where the client has several addresses. */
  endpoint: Endpoint | undefined;
  resolve(response: unknown): void;
  reject(error: unknown): void;
}

/** Sends the calls of one turn of the event loop as one request. */
export class Batcher {
  private readonly queued: Call[] = [];
  private readonly homes = new Homes();

  constructor(private readonly connection: Connection) {}

  /** Makes the call, and repeats it while it fails for a passing reason. */
  async call<K extends Kind>(
    kind: K,
    init: Request<K>,
    signal?: AbortSignal,
    traceparent?: string,
  ): Promise<Response<K>> {
    // Encoded alone, so that a call that cannot be encoded fails alone.
    const request = encode<(typeof methods)[K]["input"]>(methods[kind].input, init);
    const timeoutMs = this.connection.settings.attemptTimeoutMs + Number(init.wait?.seconds ?? 0) * 1000;
    const runId = "run" in init ? init.run?.value : undefined;
    let call = undefined as Call | undefined;
    const attempt = (): Promise<unknown> =>
      new Promise((resolve, reject) => {
        const endpoint = this.homes.of(runId);
        call = { kind, request, timeoutMs, signal, traceparent, endpoint, resolve, reject };
        if (this.queued.push(call) === 1) setImmediate(() => this.flush());
      });
    const response = (await this.connection.retrying(attempt, signal)) as Response<K>;
    this.homes.note(response.run, call?.endpoint);
    return response;
  }

  private flush(): void {
    const { connection } = this;
    const calls = this.queued.splice(0);
    // New runs stay together, since a batch that is split costs more than it saves.
    const isSpread = connection.settings.addresses.length > 1;
    const next =
      isSpread && calls.some(({ endpoint }) => !endpoint?.isFine) ? connection.nextInTurn() : undefined;
    const groups = new Map<string, Call[]>();
    for (const call of calls) {
      if (!call.endpoint?.isFine) call.endpoint = next;
      // A trace context is a header, so only calls of the same one can share a request.
      const key = (call.endpoint?.address ?? "") + (call.traceparent ?? "");
      if (call.signal?.aborted) call.reject(call.signal.reason);
      else if (!groups.get(key)?.push(call)) groups.set(key, [call]);
    }
    for (const group of groups.values()) {
      for (const batch of inBatches(group, (call) => call.request.length)) {
        if (batch.length === 1) this.sendAlone(batch[0] as Call);
        else void this.sendTogether(batch);
      }
    }
  }

  private sendAlone(call: Call): void {
    this.connection
      .unary<DescMessage>(methods[call.kind], call.request, call)
      .then(call.resolve, call.reject);
  }

  private async sendTogether(calls: Call[]): Promise<void> {
    const unanswered = new Map(calls.entries());
    const timeoutMs = Math.max(...calls.map((call) => call.timeoutMs));
    const signals = new Set(calls.flatMap((call) => call.signal ?? []));
    const abandoned = signals.size > 0 ? new AbortController() : undefined;
    // One caller's abort must not cancel the others' calls, so the request lives until nobody waits for it.
    const onAbort = (): void => {
      for (const [index, call] of unanswered) {
        if (!call.signal?.aborted) continue;
        call.reject(call.signal.reason);
        unanswered.delete(index);
      }
      if (unanswered.size === 0) abandoned?.abort();
    };
    for (const signal of signals) signal.addEventListener("abort", onAbort);
    try {
      const { traceparent, endpoint } = calls[0] as Call;
      const options = { timeoutMs, signal: abandoned?.signal, traceparent, endpoint };
      for await (const { answers } of this.connection.stream(methods.batch, encodeBatch(calls), options)) {
        for (const { index, answer } of answers) {
          const call = unanswered.get(index);
          unanswered.delete(index);
          if (answer.case !== "error") call?.resolve(answer.value);
          else call?.reject(callError(answer.value.code, answer.value.message, answer.value.budget));
        }
        if (unanswered.size === 0 && [...signals].some((signal) => signal.aborted)) return;
      }
      if (unanswered.size > 0) throw new WeirError("unavailable", "the batch ended without an answer");
    } catch (error) {
      for (const call of unanswered.values()) call.reject(error);
    } finally {
      for (const signal of signals) signal.removeEventListener("abort", onAbort);
    }
  }
}

/** Each request is copied once. One writer for the whole would copy them again each time that it grew. */
function encodeBatch(calls: Call[]): Uint8Array {
  const writer = new BinaryWriter();
  const prefix = (field: DescField, length: number): Uint8Array =>
    writer.tag(field.number, WireType.LengthDelimited).uint32(length).finish();
  return Buffer.concat(
    calls.flatMap(({ kind, request }) => {
      const inner = prefix(pb.BatchCallSchema.field[kind], request.length);
      return [prefix(pb.BatchRequestSchema.field.calls, inner.length + request.length), inner, request];
    }),
  );
}
