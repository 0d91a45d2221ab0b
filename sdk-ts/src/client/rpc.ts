import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";
import { checkInteger, checkKeys, ifSet, MAX_TIMER_MS } from "../checks.js";
import { invalid } from "../errors.js";
import * as pb from "../proto.js";
import type { Backoff } from "../transport/backoff.js";
import { checkRequest } from "../transport/check-request.js";
import type { Connection, Method } from "../transport/connection.js";
import { encode } from "../transport/messages.js";

export type Rpc<Kind, Input extends DescMessage, Output extends DescMessage> = Method<Output> & {
  methodKind: Kind;
  input: Input;
};

export interface RpcOptions {
  signal?: AbortSignal;
  /** False sends it once, for a request that is not safe to repeat. True by default, but for CreateToken. */
  retry?: boolean;
  /** The deadline of one attempt. Defaults to the client's, and to none for a stream. */
  timeoutMs?: number;
}

function resolve(
  method: Rpc<string, DescMessage, DescMessage>,
  kind: string,
  options: RpcOptions,
): RpcOptions {
  checkKeys("a call", options, ["signal", "retry", "timeoutMs"]);
  if (method?.methodKind !== kind)
    throw invalid(`this takes a ${kind} method of a service in "@weir/sdk/proto"`);
  return {
    signal: options.signal,
    // A repeat would leave a live token whose secret nobody has seen.
    retry: options.retry ?? method.name !== pb.AdminService.method.createToken.name,
    timeoutMs: ifSet(options.timeoutMs, (ms) => checkInteger("timeoutMs", ms, 1, MAX_TIMER_MS)),
  };
}

export async function callRpc<Input extends DescMessage, Output extends DescMessage>(
  connection: Connection,
  method: Rpc<"unary", Input, Output>,
  init: MessageInitShape<Input>,
  options: RpcOptions,
): Promise<MessageShape<Output>> {
  const { retry, ...each } = resolve(method, "unary", options);
  checkRequest(method.input, init);
  const request = encode<Input>(method.input, init);
  const attempt = (): Promise<MessageShape<Output>> => connection.unary<Output>(method, request, each);
  return retry ? connection.retrying(attempt, each.signal) : attempt();
}

export async function* streamRpc<Input extends DescMessage, Output extends DescMessage>(
  connection: Connection,
  method: Rpc<"server_streaming", Input, Output>,
  init: MessageInitShape<Input>,
  options: RpcOptions,
): AsyncGenerator<MessageShape<Output>, void> {
  const { retry, signal, timeoutMs = Infinity } = resolve(method, "server_streaming", options);
  checkRequest(method.input, init);
  const request = encode<Input>(method.input, init);
  const each = { signal, timeoutMs, silenceMs: connection.settings.watchSilenceMs };
  let repeatable = retry;
  let backoff: Backoff | undefined;
  for (;;) {
    try {
      for await (const message of connection.stream<Output>(method, request, each)) {
        repeatable = false;
        yield message;
      }
      return;
    } catch (error) {
      if (!repeatable) throw error;
      await (backoff ??= connection.backoff(signal)).after(error);
    }
  }
}
