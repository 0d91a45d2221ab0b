import { handler, type Task, type TaskOptions, workflow } from "@weir/sdk";
import { once } from "node:events";
import { type ConnectionOptions, type RunHandle, type RunStatus, Weir } from "@weir/sdk";
import { afterFile } from "../support/index.js";

let clients = 0;

/** A client, in a namespace of its own unless the options name one. */
export function connect(address: string | string[], options: ConnectionOptions = {}) {
  const { namespace = `test-${clients++}` } = options;
  const weir = new Weir({ address, namespace, ...options });
  afterFile(() => weir.close());
  return Object.assign(weir, { namespace });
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

/** A client, and a worker for a workflow of this one handler. */
export function serve(
  address: string | string[],
  run: (state: never, task: Task) => object | Promise<object | undefined>,
  options: TaskOptions = {},
  concurrency?: number,
) {
  const weir = connect(address);
  const flow = workflow<object>("agent").step(handler("agent", run as () => object), {
    retry: { initialBackoffMs: 1 },
    ...options,
  });
  return { weir, flow, worker: weir.worker({ workflows: [flow], concurrency, ...QUIET }) };
}

/** The key and the cost of each step that a run's handlers have ended. */
export async function stepsOf(run: RunHandle<object>) {
  return (await collect(run.history())).flatMap(({ kind }) =>
    kind.case === "handlerStepEnded" ? [[kind.value.key, Number(kind.value.costUnits)]] : [],
  );
}
