import { invalid, quote, Refusal } from "../engine/errors.js";
import { ADDRESS_LENGTH, keyAddress, RUN_ID_LENGTH, sha256 } from "../engine/ids.js";
import { canonical } from "../engine/json/compare.js";
import type { Limits } from "../engine/limits.js";
import type { Plan, WorkflowName } from "../engine/plan.js";
import { type Origin, type Pin, rootIdOf, type Run, stepOf } from "../engine/run.js";
import { generationOf, pinOf } from "../engine/steps/start-workflows.js";
import type { Context } from "./context.js";
import { type Definitions, unknownWorkflow } from "./definitions.js";
import { type Head, runBytes } from "./head.js";
import { byId, refOf, type RunRef } from "./jobs.js";
import { inPages } from "./pages.js";
import type { Runs } from "./runs.js";

export type Target =
  | { readonly kind: "plan"; readonly plan: Plan }
  | { readonly kind: "name"; readonly ref: WorkflowName }
  | { readonly kind: "hash"; readonly hash: string };

export interface DispatchOrder {
  readonly namespace: string;
  readonly target: Target;
  /** A compact JSON object. */
  readonly input: string;
  readonly key: string | undefined;
  readonly labels: Origin["labels"];
  readonly limits: Limits;
}

export interface Dispatched {
  readonly head: Head;
  readonly created: boolean;
  readonly mismatch: boolean;
}

function isSameWorkflow(plan: Plan, target: Target): boolean {
  if (target.kind === "hash") return plan.hash === target.hash;
  return plan.name === (target.kind === "plan" ? target.plan : target.ref).name;
}

/** Creates runs, for callers and for start steps. */
export class Starter {
  constructor(
    private readonly context: Context,
    private readonly runs: Runs,
    private readonly definitions: Definitions,
  ) {}

  /** Where the order's run is, or will be. */
  locate({ namespace, key }: DispatchOrder): RunRef {
    const address =
      key === undefined ? this.context.host.randomHex(ADDRESS_LENGTH) : keyAddress(namespace, key);
    return { namespace, address, key };
  }

  async dispatch(order: DispatchOrder, ref: RunRef): Promise<Dispatched> {
    const { namespace, key, labels, input, limits } = order;
    const inputHash = key === undefined ? undefined : sha256(canonical(input));
    const original = (head: Head, target: Target): Dispatched => {
      const same = isSameWorkflow(head.run.plan, target) && head.run.origin.inputHash === inputHash;
      return { head, created: false, mismatch: !same };
    };

    let plan: Plan;
    let pins: Pin[];
    try {
      plan = await this.planOf(order);
      pins = await this.meetNeeds(namespace, plan);
    } catch (error) {
      // A key in use returns its run, whatever else the request names.
      const head = error instanceof Refusal && key !== undefined && (await this.runs.read(ref));
      if (head) return original(head, order.target);
      throw error;
    }
    const id = ref.address + this.context.host.randomHex(RUN_ID_LENGTH - ADDRESS_LENGTH);
    const origin = { namespace, createdUs: this.context.clock.uniqueUs(), labels, pins, key, inputHash };
    const { head, answer: created } = await this.runs.create({ id, plan, origin, input, limits });
    return created ? { head, created, mismatch: false } : original(head, { kind: "plan", plan });
  }

  /** Creates whichever runs of the parent's start do not exist yet. */
  async createChildren(parent: Run): Promise<void> {
    const { namespace, labels } = parent.origin;
    const start = stepOf(parent).start;
    if (!start || !parent.start) return;
    const { target } = start;
    const plan = target.ref
      ? await this.definitions.byHash(namespace, pinOf(parent, target.ref)?.hash ?? "")
      : target.plan;
    if (!plan) throw new Error("the definition of the runs to start is missing");
    await this.definitions.save(namespace, plan);
    const pins = await this.definitions.pin(namespace, plan);
    const lineage = { id: parent.id, rootId: rootIdOf(parent), generation: generationOf(parent) + 1 };
    const inputOf = start.inputs(parent);

    await inPages(parent.start.ids, async (id, index) => {
      const origin = { namespace, createdUs: this.context.clock.uniqueUs(), labels, pins, parent: lineage };
      return runBytes((await this.runs.create({ id, plan, origin, input: inputOf(index) })).head.run);
    });
    await this.runs.submit(refOf(parent), { kind: "childrenCreated", visit: parent.visit });
  }

  private async planOf({ namespace, target }: DispatchOrder): Promise<Plan> {
    if (target.kind === "plan") return target.plan;
    const { definitions } = this;
    const plan = await (target.kind === "name"
      ? definitions.byName(namespace, target.ref)
      : definitions.byHash(namespace, target.hash));
    if (plan) return plan;
    throw target.kind === "name"
      ? unknownWorkflow(target.ref, "workflow")
      : new Refusal("not-found", "definition_hash: no definition in this namespace has that hash");
  }

  /** Checks that what the plan names exists, and stores the plan only then. */
  private async meetNeeds(namespace: string, plan: Plan): Promise<Pin[]> {
    const { workflows, runs } = plan.needs;
    const pins = workflows.length > 0 ? await this.definitions.pin(namespace, plan) : [];
    for (const { path, ref } of workflows) {
      if (!pins.some(({ name, version }) => name === ref.name && version === ref.version))
        throw unknownWorkflow(ref, path);
    }
    if (runs.length > 0) {
      await inPages(runs, async ({ path, id }) => {
        const head = await this.runs.read(byId(namespace, id));
        if (!head) throw invalid(path, `no run in this namespace has the id ${quote(id)}`);
        return runBytes(head.run);
      });
    }
    await this.definitions.save(namespace, plan);
    return pins;
  }
}
