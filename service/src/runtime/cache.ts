import { LRUCache } from "lru-cache";
import type { Plan } from "../engine/plan.js";
import { runHeapBytes } from "./footprint.js";
import type { Head } from "./head.js";
import type { Host } from "./host.js";
import { TIMING } from "./timing.js";

const MIB = 1024 * 1024;
const RUNS_BYTES = 128 * MIB;
const PLANS_BYTES = 48 * MIB;
/** Many small runs cost the garbage collector more than their bytes say. */
const MOST_RUNS = 10_000;

/** What is too large for the cache would be loaded again for every step, so it counts for half of the cache instead. */
function sizeWithin(boundBytes: number, bytes: number): number {
  return Math.min(bytes, boundBytes / 2);
}

/**
 * The runs and the plans that a replica has used lately, each within a bound of its own. A run keeps its plan alive,
 * so it stays only as long as the plan does. A plan counts once, however many runs share it.
 */
export class Cache {
  private readonly heads: LRUCache<string, Head>;
  /** Each with the addresses of its cached runs. Two may have one hash, as when one is nested in a parent's. */
  private readonly plans = new LRUCache<Plan, Set<string>>({
    maxSize: PLANS_BYTES,
    sizeCalculation: (_addresses, plan) => sizeWithin(PLANS_BYTES, plan.heapBytes),
    dispose: (addresses, plan): void => {
      if (this.plansByHash.get(plan.hash) === plan) this.plansByHash.delete(plan.hash);
      for (const address of addresses) this.heads.delete(address);
    },
  });
  private readonly plansByHash = new Map<string, Plan>();

  constructor(host: Host) {
    this.heads = new LRUCache({
      max: MOST_RUNS,
      maxSize: RUNS_BYTES,
      sizeCalculation: ({ run }) => sizeWithin(RUNS_BYTES, runHeapBytes(run)),
      dispose: ({ run }, address) => this.plans.peek(run.plan)?.delete(address),
      noDisposeOnSet: true,
      ttl: TIMING.cacheMs,
      ttlResolution: 0,
      perf: { now: () => host.monotonicMs() },
    });
  }

  get(address: string): Head | undefined {
    const head = this.heads.get(address);
    if (head) this.plans.get(head.run.plan);
    return head;
  }

  /** Does not count as a use. */
  peek(address: string): Head | undefined {
    return this.heads.peek(address);
  }

  set(address: string, head: Head): void {
    const { plan } = head.run;
    // Nearly always the run is cached already, with this very plan, and then it need not leave the plan's set.
    if (this.heads.peek(address)?.run.plan !== plan) this.heads.delete(address);
    this.heads.set(address, head);
    this.addressesOf(plan).add(address);
  }

  delete(address: string): void {
    this.heads.delete(address);
  }

  dropStale(): void {
    this.heads.purgeStale();
  }

  /** Whichever namespace it came from. */
  plan(hash: string): Plan | undefined {
    const plan = this.plansByHash.get(hash);
    if (plan) this.plans.get(plan);
    return plan;
  }

  addPlan(plan: Plan): Plan {
    this.addressesOf(plan);
    return plan;
  }

  private addressesOf(plan: Plan): Set<string> {
    let addresses = this.plans.get(plan);
    if (!addresses) {
      this.plans.set(plan, (addresses = new Set()));
      this.plansByHash.set(plan.hash, plan);
    }
    return addresses;
  }
}
