import { once } from "node:events";
import { type ConnectionOptions, type RunHandle, type RunStatus, Weir } from "@weir/sdk";
import { afterFile } from "../support/index.js";

let clients = 0;

/** A client, in a namespace of its own unless the options name one. */
export function connect(address: string | string[], options: ConnectionOptions = {}) {
  const weir = new Weir({ address, namespace: `test-${clients++}`, ...options });
  afterFile(() => weir.close());
  return weir;
}

/** Worker options for tests, which stop many workers and cause outages on purpose. */
export const QUIET = { onError: () => {} };

export function deferred<T = void>() {
  let resolve!: (value: T) => void;
  const promise = new Promise<T>((done) => (resolve = done));
  return { promise, resolve };
}

export async function collect<T>(items: AsyncIterable<T>) {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

export async function reaches(run: RunHandle<object>, status: RunStatus) {
  for await (const update of run.watch()) if (update.status === status) return update;
  throw new Error(`the run ended without being ${status}`);
}

export async function eventKinds(run: RunHandle<object>) {
  return (await collect(run.events())).map(({ kind }) => kind.case);
}

export async function abortReason(signal: AbortSignal) {
  if (!signal.aborted) await once(signal, "abort");
  return signal.reason as unknown;
}
