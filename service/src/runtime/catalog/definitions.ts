import { LRUCache } from "lru-cache";
import { compileStored } from "../../engine/compile.js";
import type { Plan, WorkflowName } from "../../engine/model/plan.js";
import type { Pin } from "../../engine/model/run.js";
import { traitsOf } from "../../engine/steps/children.js";
import { quote, Refusal } from "../../engine/support/errors.js";
import type { PlanCache } from "../support/cache.js";
import type { Context } from "../support/context.js";
import { parseDefinition } from "../support/newer-release.js";

export function unknownWorkflow({ name, version }: WorkflowName, path: string): Refusal {
  const which = version ? `with the version ${quote(version)}` : "with a default version";
  return new Refusal("not-found", `${path}: no workflow ${quote(name)} is registered ${which}`);
}

export function unknownHash(): Refusal {
  return new Refusal("not-found", "definition_hash: no definition in this namespace has that hash");
}

/** Definitions are stored once, by hash, and never change. Only which version is the default does. */
export class Definitions {
  /** The namespaces and hashes of definitions that are known to be stored. */
  private readonly stored = new LRUCache<string, true>({ max: 20_000 });
  private readonly fetching = new Map<string, Promise<Plan | undefined>>();
  private readonly versions = new LRUCache<string, string>({ max: 10_000 });

  constructor(
    private readonly context: Context,
    private readonly cache: PlanCache,
  ) {}

  async byHash(namespace: string, hash: string): Promise<Plan | undefined> {
    const key = `${namespace}:${hash}`;
    const read = async (): Promise<Plan | undefined> => {
      const json = await this.context.store.readDefinition(namespace, hash);
      if (json === undefined) return undefined;
      return this.cache.plan(hash) ?? this.cache.addPlan(compileStored(parseDefinition(hash, json), hash));
    };
    // All namespaces share the cache, and none may learn of another's definitions from it.
    return (this.stored.get(key) && this.cache.plan(hash)) ?? this.fetch(key, read);
  }

  async save(namespace: string, plan: Plan): Promise<void> {
    const key = `${namespace}:${plan.hash}`;
    const write = async (): Promise<Plan> => {
      await this.context.store.writeDefinition(namespace, plan.hash, plan.canonicalJson);
      return plan;
    };
    // The call that this one joins may be a read that finds nothing.
    while (!this.stored.get(key)) await this.fetch(key, write);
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

  private fetch(key: string, get: () => Promise<Plan | undefined>): Promise<Plan | undefined> {
    let fetching = this.fetching.get(key);
    if (!fetching) {
      fetching = get()
        .then((plan) => {
          if (plan) this.stored.set(key, true);
          return plan;
        })
        .finally(() => this.fetching.delete(key));
      this.fetching.set(key, fetching);
    }
    return fetching;
  }
}
