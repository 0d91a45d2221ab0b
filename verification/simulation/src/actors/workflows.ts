import type { MessageInitShape } from "@bufbuild/protobuf";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import * as pb from "@weir/sdk/proto";
import type { Random } from "../world/random.js";

export type Definition = MessageInitShape<typeof pb.WorkflowSchema> & { name: string };
type Kind = NonNullable<pb.Step["kind"]["case"]>;
type KindInit = NonNullable<MessageInitShape<typeof pb.StepSchema>["kind"]>;
type StepInit = Exclude<MessageInitShape<typeof pb.StepSchema>, pb.Step> & { name: string };
type TaskInit = MessageInitShape<typeof pb.TaskSchema>;

export const HANDLERS = ["a", "b"];
/** No worker has this handler, so its tasks stay queued. */
export const UNSERVED = "nobody";
export const SIGNALS = ["go", "ok", "yes"];
/** A delay that outlasts the simulation. */
export const FAR_MS = 86_400_000;

/** One limit stays as it is, clients keep changing another, and the third stops each customer's tasks at first. */
export const GROUPS = { fixed: "fixed", changing: "changing", stopped: "stopped" };
const CUSTOMER_KEY = "customer";
export const FIXED_CAP = 2;
const CONDITIONS = ["true", "false", "has(state.token)"];
/** The keys of the first runs, which may be the waiter's own, or not dispatched yet. */
export const KEYS = ["order 1", "order 2", "order 3"];

/** A workflow in the making, and the first state that its steps need. */
export class Sketch {
  readonly input: Record<string, unknown> = {};
  readonly steps: StepInit[] = [];
  readonly groups: string[] = [];
  readonly definition: Definition;

  /** `toRegister` collects the workflows that are named by reference, each before any that names it. */
  constructor(
    readonly random: Random,
    readonly runIds: readonly string[],
    readonly toRegister: Definition[],
    readonly generation = 0,
  ) {
    const name = `w${random.hex(5)}`;
    this.give(CUSTOMER_KEY, random.int(1, 2));
    for (let left = random.int(1, generation === 0 ? 4 : 2); left > 0;) {
      const [kind, { weight, make }] = random.pick(Object.entries(KINDS));
      // Named apart from every other step of the seed, as states are merged across runs.
      const step = `${name}_${String(this.steps.length)}`;
      const value = random.chance(weight) && make(this, step);
      if (!value) continue;
      this.steps.push({ name: step, kind: { case: kind, value } as KindInit, ...guardsOf(random, kind) });
      // Runs that were started are usually waited for.
      if (kind === "startWorkflows" && random.chance(0.8))
        this.steps.push({
          name: `${step}w`,
          kind: { case: "waitForWorkflows", value: waitForGroup(this, step) },
        });
      left--;
    }
    const budget = {
      ...random.maybe(0.4, budgetOf(random)),
      maxTreeCostUnits: random.maybe(0.25, BigInt(random.int(2, 20))),
      maxTreeRuns: random.maybe(0.15, random.int(1, 5)),
    };
    const timeout = random.maybe(0.08, durationFromMs(random.int(50, 6000)));
    this.definition = {
      name,
      version: "1",
      steps: this.steps,
      priority: random.int(0, 1),
      budget,
      timeout,
      compensateOnFailure: random.chance(0.3),
    };
  }

  /** Puts a value in the first state, and returns its key. */
  give(key: string, value: unknown): string {
    this.input[key] = value;
    return key;
  }
}

export function budgetOf(random: Random, scale = 1): MessageInitShape<typeof pb.BudgetSchema> {
  return {
    maxCostUnits: random.maybe(0.7, BigInt(scale * random.int(2, 12))),
    maxTransitions: random.maybe(0.25, scale * random.int(1, 6)),
    maxForEachItems: random.maybe(0.15, scale * random.int(1, 5)),
    maxStateBytes: random.maybe(0.25, scale * random.int(150, 900)),
    maxStartedWorkflows: random.maybe(0.25, scale * random.int(0, 4)),
  };
}

function quorumOf(random: Random, size: number): { mode: pb.WaitMode; quorum: number } {
  const mode = random.pick([pb.WaitMode.ALL, pb.WaitMode.ALL, pb.WaitMode.ANY, pb.WaitMode.QUORUM]);
  return { mode, quorum: mode === pb.WaitMode.QUORUM ? random.int(1, Math.max(1, size)) : 0 };
}

function taskOf(random: Random): TaskInit {
  const limitGroup = random.maybe(0.3, random.pick([GROUPS.fixed, ...Object.values(GROUPS)]));
  return {
    handler: random.chance(0.02) ? UNSERVED : random.pick(HANDLERS),
    costUnits: random.maybe(0.3, BigInt(random.int(0, 3))),
    limitGroup,
    limitGroupKey: limitGroup === GROUPS.stopped ? CUSTOMER_KEY : undefined,
    // On either side of the time for which a replica keeps a timer.
    lease: durationFromMs(random.pick([600, 1500, 4500, 8000, 14_000])),
    timeout: random.maybe(0.1, durationFromMs(random.int(100, 2500))),
    retry: {
      maxAttempts: random.int(1, 4),
      initialBackoff: durationFromMs(random.pick([0, 50, 50, 700, 3000])),
      maxBackoff: durationFromMs(3500),
    },
  };
}

function guardsOf(random: Random, kind: string): Partial<StepInit> {
  const timed = /^(wait|gate|runWorkflow)/.test(kind) && random.chance(0.2);
  return {
    when: random.maybe(0.1, random.pick(CONDITIONS)),
    timeout: timed ? durationFromMs(random.int(1, 4000)) : undefined,
    onTimeout: timed ? random.maybe(0.5, "_end") : undefined,
    compensation: random.maybe(0.35, { ...taskOf(random), handler: random.pick(HANDLERS) }),
  };
}

function childOf({
  random,
  runIds,
  toRegister,
  generation,
}: Sketch): { target: MessageInitShape<typeof pb.RunWorkflowSchema>["target"]; input: object } | undefined {
  if (generation > 0 && (generation > 1 || random.chance(0.7))) return undefined;
  const { definition, input } = new Sketch(random, runIds, toRegister, generation + 1);
  if (!random.chance(0.25)) return { target: { case: "definition", value: definition }, input };
  toRegister.push(definition);
  return { target: { case: "workflow", value: { name: definition.name } }, input };
}

function filterOf({ random }: Sketch): MessageInitShape<typeof pb.SignalFilterSchema> | undefined {
  return random.maybe(0.2, { onlyNew: random.chance(0.5), match: random.maybe(0.5, { good: true }) });
}

function waitForGroup({ random }: Sketch, step: string): MessageInitShape<typeof pb.WaitForWorkflowsSchema> {
  const quorum = quorumOf(random, 2);
  const cancelRemaining = quorum.mode !== pb.WaitMode.ALL && random.chance(0.5);
  return { groupKey: step, ...quorum, cancelRemaining, resultKey: random.maybe(0.5, `${step}_states`) };
}

type Generators = {
  [K in Kind]: {
    /** From 0 to 1. */
    readonly weight: number;
    /** Returns undefined where the kind does not fit. */
    make(sketch: Sketch, step: string): Extract<KindInit, { case: K }>["value"] | undefined;
  };
};

/** One generator for each kind of step: a kind without one does not compile. */
export const KINDS: Generators = {
  task: {
    weight: 1,
    make(sketch, step) {
      const { random, steps } = sketch;
      if (!random.chance(0.25)) return taskOf(random);
      const target = random.pick([...steps.map(({ name }) => name), step, "_end"]);
      sketch.give(`${step}_jump`, target);
      return { ...taskOf(random), nextSteps: [target] };
    },
  },
  forEach: {
    weight: 0.6,
    make(sketch, step) {
      const { random } = sketch;
      const items = Array.from({ length: random.int(0, 5) }, (_, index) => index);
      const quorum = quorumOf(random, items.length);
      return {
        itemsKey: sketch.give(`${step}_items`, items),
        task: taskOf(random),
        ...quorum,
        maxFailures: quorum.mode === pb.WaitMode.ALL ? random.int(0, 1) : 0,
        maxConcurrency: random.pick([0, 0, 1, 2]),
        discardOutputs: random.chance(0.2),
      };
    },
  },
  startWorkflows: {
    weight: 0.4,
    make(sketch, step) {
      const { random } = sketch;
      const child = childOf(sketch);
      if (!child) return undefined;
      sketch.groups.push(step);
      const items = Array.from({ length: random.pick([0, 1, 2, 2, 2, 3]) }, () => ({
        ...child.input,
        key: random.int(1, 3),
      }));
      return {
        itemsKey: sketch.give(`${step}_items`, items),
        target: child.target,
        childKey: random.maybe(0.3, { prefix: "child ", field: "key" }),
        groupKey: step,
        inheritState: random.chance(0.3),
      };
    },
  },
  waitForWorkflow: {
    weight: 0.5,
    make(sketch, step) {
      const { random, runIds } = sketch;
      if (random.chance(0.4)) return { source: { case: "runId", value: random.pick(KEYS) }, byKey: true };
      if (runIds.length === 0) return undefined;
      const id = random.pick(runIds);
      return {
        source: random.chance(0.5)
          ? { case: "runId", value: id }
          : { case: "stateKey", value: sketch.give(`${step}_id`, id) },
        resultKey: random.maybe(0.5, `${step}_state`),
      };
    },
  },
  waitForWorkflows: {
    weight: 0.5,
    make(sketch, step) {
      const { random, runIds, groups } = sketch;
      if (groups.length > 0 && random.chance(0.3)) return waitForGroup(sketch, random.pick(groups));
      if (random.chance(0.4))
        return { runIds: KEYS.toSpliced(random.int(0, 2), 1), byKey: true, ...quorumOf(random, 2) };
      if (runIds.length === 0) return undefined;
      const ids = [...new Set([random.pick(runIds), random.pick(runIds), random.pick(runIds)])];
      return {
        ...(random.chance(0.5) ? { runIds: ids } : { stateKey: sketch.give(`${step}_ids`, ids) }),
        ...quorumOf(random, ids.length),
        resultKey: random.maybe(0.5, `${step}_states`),
      };
    },
  },
  waitForSignal: {
    weight: 0.4,
    make: (sketch, step) => ({
      name: sketch.random.pick(SIGNALS),
      resultKey: sketch.random.maybe(0.5, `${step}_signal`),
      filter: filterOf(sketch),
    }),
  },
  waitForSignals: {
    weight: 0.25,
    make: (sketch) => ({ names: SIGNALS.slice(1), ...quorumOf(sketch.random, 2), filter: filterOf(sketch) }),
  },
  branch: {
    weight: 0.15,
    make: ({ random }) => ({ cases: [{ when: random.pick(CONDITIONS), nextStep: "_end" }] }),
  },
  repeat: {
    weight: 0.25,
    make: ({ random, steps }) =>
      steps.length === 0
        ? undefined
        : {
            fromStep: random.pick(steps).name,
            condition: { case: random.pick(["while", "until"] as const), value: random.pick(CONDITIONS) },
            maxIterations: 2,
          },
  },
  parallel: {
    weight: 0.4,
    make: ({ random }) => ({ tasks: Array.from({ length: random.int(1, 3) }, () => taskOf(random)) }),
  },
  runWorkflow: {
    weight: 0.3,
    make(sketch, step) {
      const child = childOf(sketch);
      return (
        child && {
          target: child.target,
          inputKey: sketch.give(`${step}_input`, child.input),
          resultKey: `${step}_state`,
        }
      );
    },
  },
  gate: {
    weight: 0.3,
    make({ random }) {
      const kind = random.pick([pb.GateKind.APPROVAL, pb.GateKind.INPUT, pb.GateKind.DECISION]);
      return { kind, onReject: kind === pb.GateKind.DECISION ? random.maybe(0.5, "_end") : undefined };
    },
  },
  delay: {
    weight: 0.4,
    make: ({ random }) => ({
      duration: durationFromMs(random.chance(0.05) ? FAR_MS : random.int(0, random.pick([50, 1500, 4500]))),
    }),
  },
};
