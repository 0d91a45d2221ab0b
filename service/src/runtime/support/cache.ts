import { LRUCache } from "lru-cache";
import { entityOf, type Holder } from "../../engine/entity.js";
import type { Plan } from "../../engine/model/plan.js";
import { entityHeapBytes } from "./footprint.js";
import type { Host } from "./host.js";
import { TIMING } from "./timing.js";

const MIB = 1024 * 1024;
const RUNS_BYTES = 128 * MIB;
const PLANS_BYTES = 48 * MIB;
/** Many small runs cost the garbage collector more than their bytes say. */
const MOST_RUNS = 10_000;

export type PlanCache = Pick<Cache<Holder>, "plan" | "addPlan">;

/** What is too large for the cache would be loaded again for every step, so it counts for half of the cache instead. */
function sizeWithin(boundBytes: number, bytes: number): number {
  return Math.min(bytes, boundBytes / 2);
}

/**
 * The runs and the plans that a replica has used lately, each within a bound of its own. A run keeps its plan alive,
 * so it stays only as long as the plan does. A plan counts once, however many runs share it.
 */
export class Cache<Value extends Holder> {
  private readonly revisions: LRUCache<string, Value>;
  /** Each with the addresses of its cached runs. Two may have one hash, as when one is nested in a parent's. */
  private readonly plans = new LRUCache<Plan, Set<string>>({
    maxSize: PLANS_BYTES,
    sizeCalculation: (_addresses, plan) => sizeWithin(PLANS_BYTES, plan.heapBytes),
    dispose: (addresses, plan): void => {
      if (this.plansByHash.get(plan.hash) === plan) this.plansByHash.delete(plan.hash);
      for (const address of addresses) this.revisions.delete(address);
    },
  });
  private readonly plansByHash = new Map<string, Plan>();

  constructor(host: Host) {
    this.revisions = new LRUCache({
      max: MOST_RUNS,
      maxSize: RUNS_BYTES,
      sizeCalculation: (revision) => sizeWithin(RUNS_BYTES, entityHeapBytes(entityOf(revision))),
      dispose: ({ run }, address) => run && this.plans.peek(run.plan)?.delete(address),
      noDisposeOnSet: true,
      ttl: TIMING.cacheMs,
      ttlResolution: 0,
      perf: { now: () => host.monotonicMs() },
    });
  }

  get(address: string): Value | undefined {
    const revision = this.revisions.get(address);
    if (revision?.run) this.plans.get(revision.run.plan);
    return revision;
  }

  /** Does not count as a use. */
  peek(address: string): Value | undefined {
    return this.revisions.peek(address);
  }

  set(address: string, revision: Value): void {
    const plan = revision.run?.plan;
    // Nearly always the run is cached already, with this very plan, and then it need not leave the plan's set.
    if (this.revisions.peek(address)?.run?.plan !== plan) this.revisions.delete(address);
    this.revisions.set(address, revision);
    if (plan) this.addressesOf(plan).add(address);
  }

  delete(address: string): void {
    this.revisions.delete(address);
  }

  dropStale(): void {
    this.revisions.purgeStale();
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
