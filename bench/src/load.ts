// The load that every TypeScript client makes. README.md has the protocol, for clients in other languages.
import { deepStrictEqual, ok, strictEqual } from "node:assert";
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { percentile } from "./report.js";
import { isLastOutput, randomText, type Work } from "./work.js";

export interface Job {
  kind: "steps" | "stubs" | "handlerSteps" | "handlerWork" | "children" | "used-key" | "signal" | "work";
  /** The steps of a run, or the children of a parent. */
  size: number;
  inFlight: number;
  seconds: number;
  /** For the kind `work`. */
  shape?: { documentBytes: number } & Pick<Work, "addBytes" | "sleepMs">;
}

export interface Outcome {
  count: number;
  elapsedMs: number;
  p50Ms: number;
  p99Ms: number;
}

/** What a system's client does. A key names one run. Every step adds 1 to a number. */
export interface Client {
  /** Starts a run of so many steps on `n`, and returns its result. */
  steps(key: string, size: number, n: number): Promise<number>;
  /** The same through generated stubs. */
  stubs?(key: string, size: number, n: number): Promise<number>;
  /** Runs the steps of `work.ts`, and returns the last one's output. */
  work?(key: string, work: Work): Promise<string>;
  /** The same as `steps` and `work`, through `task.step` inside one handler. */
  handlerSteps?(key: string, size: number, n: number): Promise<number>;
  handlerWork?(key: string, work: Work): Promise<string>;
  /** Runs a parent that has a one-step child for each number, and returns their results in order. */
  children(key: string, numbers: number[]): Promise<number[]>;
  /** Dispatches a 3-step run without waiting for it, and says whether the key was recognised as used. */
  redispatch(key: string, n: number): Promise<boolean>;
  /** Starts a run that ends with the number that it is sent. */
  park(key: string): Promise<{ result: Promise<number>; signal(n: number): Promise<unknown> }>;
}

const USED_KEYS = 64;
const PARKING_MS = 50;

export function range(length: number): number[] {
  return Array.from({ length }, (_, index) => index);
}

export async function timeMs(work: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}

/** Keeps so many calls in flight for as long as `more` allows the next one. */
export async function keepInFlight(
  inFlight: number,
  more: (index: number) => boolean,
  call: (index: number) => Promise<unknown>,
): Promise<void> {
  let next = 0;
  await Promise.all(
    range(inFlight).map(async () => {
      while (more(next)) await call(next++);
    }),
  );
}

/** Returns a function that makes one checked operation, and gives its latency. */
async function operation(
  client: Client,
  { kind, size, shape }: Job,
): Promise<(n: number) => Promise<number>> {
  switch (kind) {
    case "steps":
    case "stubs":
    case "handlerSteps":
      return (n) => timeMs(async () => strictEqual(await client[kind]?.(randomUUID(), size, n), n + size));
    case "work":
    case "handlerWork": {
      const { documentBytes = 0, addBytes = 0, sleepMs = 0 } = shape ?? {};
      return (n) => {
        const work = { n, steps: size, document: randomText(documentBytes), addBytes, sleepMs };
        return timeMs(async () => ok(isLastOutput(work, (await client[kind]?.(randomUUID(), work)) ?? "")));
      };
    }
    case "children":
      return (n) => {
        const numbers = range(size).map((index) => n + index);
        const expected = numbers.map((number) => number + 1);
        return timeMs(async () => deepStrictEqual(await client.children(randomUUID(), numbers), expected));
      };
    case "used-key": {
      const prefix = randomUUID();
      await Promise.all(range(USED_KEYS).map((n) => client.steps(`${prefix}-${n}`, size, n)));
      return (index) => {
        const n = index % USED_KEYS;
        return timeMs(async () =>
          ok(await client.redispatch(`${prefix}-${n}`, n), "a used key started a run"),
        );
      };
    }
    case "signal":
      return async (n) => {
        const run = await client.park(randomUUID());
        await sleep(PARKING_MS);
        let sent: Promise<unknown> | undefined;
        const latencyMs = await timeMs(async () => {
          sent = run.signal(n);
          strictEqual(await run.result, n);
        });
        await sent;
        return latencyMs;
      };
  }
}

async function measure(job: Job, operate: (n: number) => Promise<number>): Promise<Outcome> {
  const latenciesMs: number[] = [];
  const endMs = performance.now() + job.seconds * 1000;
  const more = (index: number): boolean => index === 0 || performance.now() < endMs;
  const elapsedMs = await timeMs(() =>
    keepInFlight(job.inFlight, more, async (n) => latenciesMs.push(await operate(n))),
  );
  const count = latenciesMs.length;
  return { count, elapsedMs, p50Ms: percentile(latenciesMs, 0.5), p99Ms: percentile(latenciesMs, 0.99) };
}

/** Does the jobs that arrive on stdin. A wrong result or a failed call ends the process. */
export async function serveJobs(client: Client): Promise<void> {
  // Kept from a warm-up to its measurement, which then includes no preparation.
  const prepared = new Map<string, (n: number) => Promise<number>>();
  console.log("ready");
  for await (const line of createInterface(process.stdin)) {
    const job = JSON.parse(line) as Job;
    const name = JSON.stringify([job.kind, job.size, job.shape]);
    const operate = prepared.get(name) ?? (await operation(client, job));
    prepared.set(name, operate);
    console.log(JSON.stringify(await measure(job, operate)));
  }
  process.exit();
}
