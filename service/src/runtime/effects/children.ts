import { RunStatus } from "@weir/sdk/proto";
import { canonical } from "../../engine/json/compare.js";
import type { Plan, StartPlan } from "../../engine/model/plan.js";
import { owesChildren, type Start } from "../../engine/model/progress/start.js";
import { type Run, stepOf } from "../../engine/model/run.js";
import { lineageUnder, pinOf } from "../../engine/steps/children.js";
import { addressOf, sha256 } from "../../engine/support/ids.js";
import type { Definitions } from "../catalog/definitions.js";
import { keepNeeded } from "../commit/headers.js";
import { byKey, ignoreNotFound, refOf } from "../commit/refs.js";
import type { Runs } from "../commit/runs.js";
import type { Context } from "../support/context.js";
import { inPages } from "../support/pages.js";
import { TIMING } from "../support/timing.js";

/** What tells two dispatches under one key apart. */
export function inputHashOf(input: string): string {
  return sha256(canonical(input));
}

/** Creates and cancels the runs that a run starts. */
export class Children {
  constructor(
    private readonly context: Context,
    private readonly runs: Runs,
    private readonly definitions: Definitions,
  ) {}

  async start(parent: Run): Promise<void> {
    if (parent.family.births.size > 0) await this.createForHandlers(parent);
    const plan = owesChildren(parent.progress) && stepOf(parent).start;
    if (plan)
      await (parent.progress.start
        ? this.create(parent, parent.progress.start, plan)
        : this.findKeys(parent, plan));
  }

  /** Carries out the parent's first order. Each child passes a cascade on by an order of its own. */
  async cancel(parent: Run): Promise<void> {
    const [order] = parent.family.cancels;
    if (!order) return;
    const { serial, reason, cascade, undoKey, ids = parent.family.children.valuesArray().flat() } = order;
    const command = { kind: "cancel", reason, cascade, parentId: parent.id } as const;
    let completedState: string | undefined;
    await inPages(ids, async (id) => {
      const ref = { kind: "run", namespace: parent.origin.namespace, address: addressOf(id) } as const;
      const done = await this.runs.submit(ref, command).catch(ignoreNotFound);
      if (undoKey && done?.revision.run.end?.status === RunStatus.COMPLETED)
        completedState = done.revision.run.state.json;
      return done?.revision.run;
    });
    await this.runs.submit(refOf(parent), { kind: "cancelsSent", serial, completedState });
  }

  private async findKeys(parent: Run, plan: StartPlan): Promise<void> {
    const found: [string, string][] = [];
    await inPages([...new Set(plan.keys?.(parent))], async (key) => {
      const revision = await this.runs.read(byKey(parent.origin.namespace, key));
      if (revision) found.push([key, revision.run.id]);
      return revision?.run;
    });
    await this.runs.submit(refOf(parent), { kind: "keysFound", visit: parent.visit, found });
  }

  /**
   * Gives a check that the start is not yet carried out. A replica that was frozen for long enough could otherwise
   * create a child again that has since ended and been erased.
   */
  private watchOver(parent: Run, startedMs: number, isOwed: (run: Run) => boolean): () => Promise<boolean> {
    const { clock } = this.context;
    let checkedMs = startedMs;
    let owed = Promise.resolve(true);
    return () => {
      if (clock.nowMs() - checkedMs < TIMING.cacheMs) return owed;
      checkedMs = clock.nowMs();
      return (owed = this.runs.read(refOf(parent)).then((revision) => !!revision && isOwed(revision.run)));
    };
  }

  /** Gives the function that creates one child of this definition, unless it exists. That returns the run at its address. */
  private async creatorOf(
    parent: Run,
    definition: Plan | string,
    isStillOwed: () => Promise<boolean>,
  ): Promise<(id: string, input: string, key?: string) => Promise<Run | undefined>> {
    const { namespace, labels, traceparent } = parent.origin;
    const plan =
      typeof definition === "string" ? await this.definitions.byHash(namespace, definition) : definition;
    if (!plan) throw new Error("the definition of the runs to start is missing");
    await this.definitions.save(namespace, plan);
    const pins = await this.definitions.pin(namespace, plan);
    const shared = { namespace, labels, pins, traceparent, parent: lineageUnder(parent) };
    return async (id, input, key) => {
      const origin = {
        ...shared,
        createdUs: this.context.clock.uniqueUs(),
        key,
        inputHash: key && inputHashOf(input),
      };
      if (!(await isStillOwed())) return undefined;
      const revision = (await this.runs.create({ id, plan, origin, input }).catch(ignoreNotFound))?.revision;
      if (revision?.run.id === id && plan.needs.runs.length > 0) await keepNeeded(this.context, revision);
      return revision?.run;
    };
  }

  /** Creates whichever of the runs do not exist yet. */
  private async create(parent: Run, { ids, sequence, timeMs }: Start, start: StartPlan): Promise<void> {
    const { target } = start;
    const isOwed = ({ progress }: Run): boolean =>
      progress.start?.sequence === sequence && !progress.start.created;
    const definition = target.ref ? (pinOf(parent, target.ref)?.hash ?? "") : target.plan;
    const create = await this.creatorOf(parent, definition, this.watchOver(parent, timeMs, isOwed));
    const inputOf = start.inputs(parent);
    const keys = start.keys?.(parent);
    const replaced = new Map<string, string>();
    const createOne = async (id: string, index: number): Promise<Run | undefined> => {
      const run = await create(id, inputOf(index), keys?.[index]);
      if (run && run.id !== id) replaced.set(id, run.id);
      return run;
    };
    // A child's input comes out of its parent's state.
    await inPages(ids, createOne, parent.state.heapBytes);
    await this.runs.submit(refOf(parent), { kind: "childrenCreated", sequence, replaced: [...replaced] });
  }

  private async createForHandlers(parent: Run): Promise<void> {
    const { births } = parent.family;
    await inPages(births.toArray(), async ([id, { hash, input, timeMs }]) => {
      const isStillOwed = this.watchOver(parent, timeMs, ({ family }) => family.births.has(id));
      return (await this.creatorOf(parent, hash, isStillOwed))(id, input);
    });
    await this.runs.submit(refOf(parent), { kind: "born", runIds: births.keysArray() });
  }
}
