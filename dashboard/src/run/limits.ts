import { BudgetSchema, type BudgetUsage, type Run } from "@weir/sdk/proto";

export type LimitKey = keyof typeof BudgetSchema.field;

export interface LimitUse {
  key: LimitKey;
  label: string;
  limit: bigint | undefined;
  /** Unset where the service keeps no count. */
  used: number | bigint | undefined;
  reserved: bigint | undefined;
  /** Set if this limit failed the run, and is still too low. */
  needed: bigint | undefined;
}

type Usage = (usage: Partial<BudgetUsage>) => [used?: number | bigint, reserved?: bigint];

const LIMITS: Record<LimitKey, [label: string, usage: Usage]> = {
  maxCostUnits: ["Cost", (usage) => [usage.costUnits, usage.reservedCostUnits]],
  maxTransitions: ["Transitions", (usage) => [usage.transitions]],
  maxStartedWorkflows: ["Runs started", (usage) => [usage.startedWorkflows]],
  maxStateBytes: ["State bytes", (usage) => [usage.stateBytes]],
  maxArtifactBytes: ["Artifact bytes", (usage) => [usage.artifactBytes]],
  maxForEachItems: ["For-each items", () => []],
  maxTreeCostUnits: ["Tree cost", ({ tree }) => [tree?.costUnits, tree?.reservedCostUnits]],
  maxTreeRuns: ["Tree runs", ({ tree }) => [tree?.runs]],
};

/** The run whose limit stopped this one. Only the failure's message names an ancestor. */
export const limitHolderOf = ({ id, failure }: Run): string =>
  (failure?.budget && /^in the tree of run (\w+),/.exec(failure.message)?.[1]) ?? id;

/** The limits of a run, and what it, or a descendant that they stopped, needs of them. */
export function limitsOf(run: Run, stopped: Run = run): LimitUse[] {
  const { budget } = run;
  const failure = limitHolderOf(stopped) === run.id ? stopped.failure : undefined;
  return (Object.keys(LIMITS) as LimitKey[]).map((key) => {
    const [label, usage] = LIMITS[key];
    const [used, reserved] = usage(budget?.usage ?? {});
    const set = budget?.limits?.[key];
    const limit = set === undefined ? undefined : BigInt(set);
    const breach = failure?.budget?.limitName === BudgetSchema.field[key].name ? failure.budget : undefined;
    const needed = breach && limit !== undefined && limit < breach.needed ? breach.needed : undefined;
    return { key, label, limit, used, reserved, needed };
  });
}
