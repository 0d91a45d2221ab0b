import { LRUCache } from "lru-cache";
import { compile } from "../engine/compile.js";
import { quote, Refusal } from "../engine/errors.js";
import { LEDGER_PLAN } from "../engine/permits/granting.js";
import type { Plan, WorkflowName } from "../engine/plan.js";
import type { Pin } from "../engine/run.js";
import { traitsOf } from "../engine/steps/children.js";
import type { Context } from "./context.js";
import { parseDefinition } from "./newer-release.js";

/** For a cache of plans. A plan takes several times the memory of its text. */
export const PLAN_CACHE_BYTES = 32 * 1024 * 1024;

export function planBytes(plan: Plan): number {
  return 2000 + 16 * plan.canonicalJson.length;
}

export function unknownWorkflow({ name, version }: WorkflowName, path: string): Refusal {
  const which = version ? `with the version ${quote(version)}` : "with a default version";
  return new Refusal("not-found", `${path}: no workflow ${quote(name)} is registered ${which}`);
}

export function unknownHash(): Refusal {
  return new Refusal("not-found", "definition_hash: no definition in this namespace has that hash");
}

/** Definitions are stored once, by hash, and never change. Only which version is the default does. */
export class Definitions {
  /** Only plans that are known to be stored. */
  private readonly plans = new LRUCache<string, Plan>({
    maxSize: PLAN_CACHE_BYTES,
    sizeCalculation: planBytes,
  });
  private readonly fetching = new Map<string, Promise<Plan | undefined>>();
  private readonly versions = new LRUCache<string, string>({ max: 10_000 });

  constructor(private readonly context: Context) {}

  byHash(namespace: string, hash: string): Promise<Plan | undefined> {
    if (hash === LEDGER_PLAN.hash) return Promise.resolve(LEDGER_PLAN);
    return this.fetch(namespace, hash, async () => {
      const json = await this.context.store.readDefinition(namespace, hash);
      return json === undefined ? undefined : { ...compile(parseDefinition(hash, json)), hash };
    });
  }

  async save(namespace: string, plan: Plan): Promise<void> {
    const write = async (): Promise<Plan> => {
      await this.context.store.writeDefinition(namespace, plan.hash, plan.canonicalJson);
      return plan;
    };
    // The call that this one joins may be a read that finds nothing.
    while (!(await this.fetch(namespace, plan.hash, write)));
  }

  async byName(namespace: string, { name, version }: WorkflowName): Promise<Plan | undefined> {
    const key = JSON.stringify([namespace, name, version]);
    const hash = this.versions.get(key) ?? (await this.context.io.resolve.add({ namespace, name, version }));
    if (hash === undefined) return undefined;
    if (version) this.versions.set(key, hash);
    return this.byHash(namespace, hash);
  }

  /** What the plan's references stand for now. One that stands for nothing is left out. */
  async pin(namespace: string, plan: Plan): Promise<Pin[]> {
    const refs = new Map(plan.needs.workflows.map(({ ref }) => [JSON.stringify(ref), ref]));
    const pins = [...refs.values()].map(async (ref): Promise<Pin[]> => {
      const child = await this.byName(namespace, ref);
      return child ? [{ ...ref, hash: child.hash, ...traitsOf(child) }] : [];
    });
    return (await Promise.all(pins)).flat();
  }

  async register(namespace: string, plan: Plan, makeDefault: boolean | undefined): Promise<void> {
    const { name, version } = plan;
    await this.save(namespace, plan);
    if (
      (await this.context.store.register({ namespace, name, version }, plan.hash, makeDefault)) !== plan.hash
    ) {
      const taken = `the workflow ${quote(name)} already has another definition under the version ${quote(version)}`;
      throw new Refusal("exists", `${taken}; give this one a new version`);
    }
  }

  private async fetch(
    namespace: string,
    hash: string,
    get: () => Promise<Plan | undefined>,
  ): Promise<Plan | undefined> {
    const key = `${namespace}:${hash}`;
    const known = this.plans.get(key) ?? this.fetching.get(key);
    if (known) return known;
    const fetching = get().finally(() => this.fetching.delete(key));
    this.fetching.set(key, fetching);
    const plan = await fetching;
    if (plan) this.plans.set(key, plan);
    return plan;
  }
}
