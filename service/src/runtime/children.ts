import { RunStatus } from "@weir/sdk/proto";
import { addressOf, sha256 } from "../engine/ids.js";
import { canonical } from "../engine/json/compare.js";
import { type Run, type Start, stepOf } from "../engine/run.js";
import { lineageUnder, pinOf, type StartPlan } from "../engine/steps/children.js";
import { keepNeeded } from "./checkpoint.js";
import type { Context } from "./context.js";
import type { Definitions } from "./definitions.js";
import { byKey, ignoreNotFound, refOf } from "./jobs.js";
import { inPages } from "./pages.js";
import type { Runs } from "./runs.js";
import { TIMING } from "./timing.js";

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
    const plan = stepOf(parent).start;
    if (plan) await (parent.start ? this.create(parent, parent.start, plan) : this.findKeys(parent, plan));
  }

  /** Carries out the parent's first order. Each child passes a cascade on by an order of its own. */
  async cancel(parent: Run): Promise<void> {
    const [order] = parent.cancels;
    if (!order) return;
    const { serial, reason, cascade, undoKey, ids = parent.children.valuesArray().flat() } = order;
    const command = { kind: "cancel", reason, cascade, parentId: parent.id } as const;
    let completedState: string | undefined;
    await inPages(ids, async (id) => {
      const ref = { namespace: parent.origin.namespace, address: addressOf(id) };
      const done = await this.runs.submit(ref, command).catch(ignoreNotFound);
      if (undoKey && done?.head.run.end?.status === RunStatus.COMPLETED)
        completedState = done.head.run.state.json;
      return done?.head.run;
    });
    await this.runs.submit(refOf(parent), { kind: "cancelsSent", serial, completedState });
  }

  private async findKeys(parent: Run, plan: StartPlan): Promise<void> {
    const found: [string, string][] = [];
    await inPages([...new Set(plan.keys?.(parent))], async (key) => {
      const head = await this.runs.read(byKey(parent.origin.namespace, key));
      if (head) found.push([key, head.run.id]);
      return head?.run;
    });
    await this.runs.submit(refOf(parent), { kind: "keysFound", visit: parent.visit, found });
  }

  /**
   * Gives a check that the start is not yet carried out. A replica that was frozen for long enough could otherwise
   * create a child again that has since ended and been erased.
   */
  private watchOver(parent: Run, sequence: number): () => Promise<boolean> {
    const { clock } = this.context;
    let checkedMs = parent.start?.timeMs ?? 0;
    let owed = Promise.resolve(true);
    return () => {
      if (clock.nowMs() - checkedMs < TIMING.cacheMs) return owed;
      checkedMs = clock.nowMs();
      const read = this.runs.read(refOf(parent));
      return (owed = read.then((head) => head?.run.start?.sequence === sequence && !head.run.start.created));
    };
  }

  /** Creates whichever of the runs do not exist yet. */
  private async create(parent: Run, { ids, sequence }: Start, start: StartPlan): Promise<void> {
    const { namespace, labels, traceparent } = parent.origin;
    const { target } = start;
    const plan = target.ref
      ? await this.definitions.byHash(namespace, pinOf(parent, target.ref)?.hash ?? "")
      : target.plan;
    if (!plan) throw new Error("the definition of the runs to start is missing");
    await this.definitions.save(namespace, plan);
    const pins = await this.definitions.pin(namespace, plan);
    const shared = { namespace, labels, pins, traceparent, parent: lineageUnder(parent) };
    const inputOf = start.inputs(parent);
    const keys = start.keys?.(parent);

    const isStillOwed = this.watchOver(parent, sequence);
    const replaced = new Map<string, string>();
    const createOne = async (id: string, index: number): Promise<Run | undefined> => {
      const [input, key] = [inputOf(index), keys?.[index]];
      const origin = {
        ...shared,
        createdUs: this.context.clock.uniqueUs(),
        key,
        inputHash: key && inputHashOf(input),
      };
      if (!(await isStillOwed())) return undefined;
      const head = (await this.runs.create({ id, plan, origin, input }).catch(ignoreNotFound))?.head;
      if (!head) return undefined;
      const { run } = head;
      if (run.id === id && plan.needs.runs.length > 0) await keepNeeded(this.context, head);
      if (run.id !== id) replaced.set(id, run.id);
      return run;
    };
    // A child's input comes out of its parent's state.
    await inPages(ids, createOne, parent.state.heapBytes);
    await this.runs.submit(refOf(parent), { kind: "childrenCreated", sequence, replaced: [...replaced] });
  }
}
