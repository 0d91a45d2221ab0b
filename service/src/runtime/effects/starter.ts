import type { SendSignal } from "../../engine/commands/signal.js";
import type { BudgetLimits } from "../../engine/model/budget.js";
import type { Plan, WorkflowName } from "../../engine/model/plan.js";
import type { Origin, Pin, Run } from "../../engine/model/run.js";
import { invalid, quote, Refusal } from "../../engine/support/errors.js";
import { ADDRESS_LENGTH, keyAddress, RUN_ID_LENGTH } from "../../engine/support/ids.js";
import { type Definitions, unknownHash, unknownWorkflow } from "../catalog/definitions.js";
import { keepNeeded } from "../commit/headers.js";
import { byId, type RunRef } from "../commit/refs.js";
import type { Revision } from "../commit/revision.js";
import type { Runs } from "../commit/runs.js";
import type { Context } from "../support/context.js";
import { inPages } from "../support/pages.js";
import { inputHashOf } from "./children.js";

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
  readonly limits: BudgetLimits;
  readonly rejectMismatch: boolean;
  readonly signal?: SendSignal | undefined;
  readonly actor?: string | undefined;
  readonly traceparent?: string | undefined;
}

export interface Dispatched {
  readonly revision: Revision;
  readonly created: boolean;
  readonly mismatch: boolean;
  readonly duplicateSignal: boolean;
}

function isSameWorkflow(plan: Plan, target: Target): boolean {
  if (target.kind === "hash") return plan.hash === target.hash;
  return plan.name === (target.kind === "plan" ? target.plan : target.ref).name;
}

/** Creates the runs that callers dispatch. */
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
    return { kind: "run", namespace, address, key };
  }

  async dispatch(order: DispatchOrder, ref: RunRef): Promise<Dispatched> {
    const { namespace, key, labels, input, limits, actor, traceparent } = order;
    const signal = order.signal && { ...order.signal, actor };
    const bytes = signal?.data.length;
    const inputHash = key === undefined ? undefined : inputHashOf(input);
    const mismatches = (run: Run, target: Target): boolean => {
      if (isSameWorkflow(run.plan, target) && run.origin.inputHash === inputHash) return false;
      if (!order.rejectMismatch) return true;
      const held = `the key ${quote(key ?? "")} belongs to run ${run.id}`;
      throw new Refusal("exists", `${held}, which was dispatched with another workflow name or input`);
    };

    let plan: Plan;
    let pins: Pin[];
    try {
      plan = await this.planOf(order);
      pins = await this.meetNeeds(namespace, plan);
    } catch (error) {
      // A key in use returns its run, whatever else the request names.
      const found = error instanceof Refusal && key !== undefined && (await this.runs.read(ref));
      if (!found) throw error;
      const mismatch = mismatches(found.run, order.target);
      const signalled = signal && (await this.runs.submit(ref, signal, { bytes }));
      return {
        revision: signalled?.revision ?? found,
        created: false,
        mismatch,
        duplicateSignal: signalled?.answer === "duplicate",
      };
    }

    const id = ref.address + this.context.host.randomHex(RUN_ID_LENGTH - ADDRESS_LENGTH);
    const origin = {
      namespace,
      createdUs: this.context.clock.uniqueUs(),
      labels,
      pins,
      key,
      inputHash,
      traceparent,
    };
    let mismatch = false;
    const then = (run: Run, created: boolean): typeof signal => {
      mismatch = !created && mismatches(run, { kind: "plan", plan });
      return signal;
    };
    const { revision, answer } = await this.runs.create(
      { id, plan, origin, input, limits, actor },
      then,
      bytes,
    );
    if (plan.needs.runs.length > 0) await keepNeeded(this.context, revision);
    return { revision, created: answer.created, mismatch, duplicateSignal: answer.answer === "duplicate" };
  }

  /** The plan of a run that a handler wants to start. It is stored, so its hash is enough from here on. */
  async prepare(namespace: string, target: Target): Promise<Plan> {
    const plan = await this.planOf({ namespace, target });
    await this.meetNeeds(namespace, plan);
    return plan;
  }

  private async planOf({ namespace, target }: Pick<DispatchOrder, "namespace" | "target">): Promise<Plan> {
    if (target.kind === "plan") return target.plan;
    const { definitions } = this;
    const plan = await (target.kind === "name"
      ? definitions.byName(namespace, target.ref)
      : definitions.byHash(namespace, target.hash));
    if (plan) return plan;
    throw target.kind === "name" ? unknownWorkflow(target.ref, "workflow") : unknownHash();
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
        const revision = await this.runs.read(byId(namespace, id));
        if (!revision) throw invalid(path, `no run in this namespace has the id ${quote(id)}`);
        return revision.run;
      });
    }
    await this.definitions.save(namespace, plan);
    return pins;
  }
}
