import type { MessageInitShape } from "@bufbuild/protobuf";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import * as pb from "@weir/sdk/proto";
import type { Random } from "../world/random.js";

export type Definition = MessageInitShape<typeof pb.WorkflowSchema> & { name: string };
type Kind = NonNullable<pb.Step["kind"]["case"]>;
type KindInit = NonNullable<MessageInitShape<typeof pb.StepSchema>["kind"]>;
type TaskInit = MessageInitShape<typeof pb.TaskSchema>;

export const HANDLERS = ["a", "b"];
/** No worker has this handler, so its tasks stay queued. */
export const UNSERVED = "nobody";
export const SIGNALS = ["go", "ok", "yes"];
/** A delay that outlasts the simulation. */
export const FAR_MS = 86_400_000;

/** A workflow in the making, and the first state that its steps need. */
export class Sketch {
  readonly input: Record<string, unknown> = {};
  readonly steps: { name: string; kind: KindInit }[] = [];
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
    for (let left = random.int(1, generation === 0 ? 4 : 2); left > 0;) {
      const [kind, { weight, make }] = random.pick(Object.entries(KINDS));
      // Named apart from every other step of the seed, as states are merged across runs.
      const step = `${name}_${String(this.steps.length)}`;
      const value = random.chance(weight) && make(this, step);
      if (!value) continue;
      this.steps.push({ name: step, kind: { case: kind, value } as KindInit });
      // Runs that were started are usually waited for.
      if (kind === "startWorkflows" && random.chance(0.8))
        this.steps.push({
          name: `${step}w`,
          kind: { case: "waitForWorkflows", value: waitForGroup(this, step) },
        });
      left--;
    }
    const budget = random.chance(0.4) ? budgetOf(random) : undefined;
    this.definition = { name, version: "1", steps: this.steps, priority: random.int(0, 1), budget };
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
  return {
    handler: random.chance(0.02) ? UNSERVED : random.pick(HANDLERS),
    costUnits: random.maybe(0.3, BigInt(random.int(0, 3))),
    // On either side of the time for which a replica keeps a timer.
    lease: durationFromMs(random.pick([600, 1500, 4500])),
    timeout: random.maybe(0.1, durationFromMs(random.int(100, 2500))),
    retry: {
      maxAttempts: random.int(1, 4),
      initialBackoff: durationFromMs(random.pick([0, 50, 50, 700, 3000])),
      maxBackoff: durationFromMs(3500),
    },
  };
}

function filterOf({ random }: Sketch): MessageInitShape<typeof pb.SignalFilterSchema> | undefined {
  return random.maybe(0.2, { onlyNew: random.chance(0.5), match: random.maybe(0.5, { good: true }) });
}

function waitForGroup({ random }: Sketch, step: string): MessageInitShape<typeof pb.WaitForWorkflowsSchema> {
  return { groupKey: step, ...quorumOf(random, 2), resultKey: random.maybe(0.5, `${step}_states`) };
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
export const KINDS: Omit<Generators, "branch" | "repeat" | "parallel" | "runWorkflow" | "gate"> = {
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
      const { random, runIds, toRegister, generation } = sketch;
      if (generation > 0 && (generation > 1 || random.chance(0.7))) return undefined;
      const { definition, input } = new Sketch(random, runIds, toRegister, generation + 1);
      const byName = random.chance(0.25);
      if (byName) toRegister.push(definition);
      sketch.groups.push(step);
      return {
        itemsKey: sketch.give(`${step}_items`, Array<unknown>(random.pick([0, 1, 2, 2, 2, 3])).fill(input)),
        target: byName
          ? { case: "workflow", value: { name: definition.name } }
          : { case: "definition", value: definition },
        groupKey: step,
        inheritState: random.chance(0.3),
      };
    },
  },
  waitForWorkflow: {
    weight: 0.5,
    make(sketch, step) {
      const { random, runIds } = sketch;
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
  delay: {
    weight: 0.4,
    make: ({ random }) => ({
      duration: durationFromMs(random.chance(0.05) ? FAR_MS : random.int(0, random.pick([50, 1500, 4500]))),
    }),
  },
};
