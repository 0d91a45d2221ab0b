import { type Definition, workflow } from "@weir/sdk";
import type { Client } from "./client.js";

export interface Workload {
  /** Its share of the runs. */
  readonly weight: number;
  /** For a large one: it is the run with this number in every 20,000, and has no weight. */
  readonly turn?: number;
  readonly workflow: Definition<never>;
  /** Takes one run from dispatch to its end, and throws if it comes out wrong. */
  drive(client: Client): Promise<void>;
}

export interface Counter {
  count: number;
}

export const LEASED = { leaseMs: 4000 };
/** Faults cost attempts, and must not be what ends a run. */
const RETRY = { maxAttempts: 100, initialBackoffMs: 100, maxBackoffMs: 500 };

export function define<Input extends object = Counter>(name: string): ReturnType<typeof workflow<Input>> {
  return workflow<Input>(name).retry(RETRY);
}
