import { checkInteger, checkKeys } from "../../checks.js";
import { invalid } from "../../errors.js";
import { checkStep, type StepDraft, type StepOptions } from "../draft.js";

export interface BranchCase {
  /** A CEL condition over `state`. */
  when: string;
  /** "_end" completes the run. */
  nextStep: string;
}

export interface BranchOptions extends StepOptions {
  /** Where to go if no case holds. Defaults to the next step. */
  defaultStep?: string;
}

/** `while` or `until` is a CEL condition over `state`, checked after each pass. */
export type RepeatOptions = StepOptions & {
  /** Counts the first pass. A loop that needs more fails the run. */
  maxIterations: number;
} & ({ while: string; until?: undefined } | { until: string; while?: undefined });

export function branchStep(cases: readonly BranchCase[], options: BranchOptions): StepDraft {
  checkStep("a branch", options, ["defaultStep"]);
  if (!Array.isArray(cases)) throw invalid("a branch takes a list of cases");
  const copies = cases.map((each: BranchCase) => {
    checkKeys("a case of a branch", each, ["when", "nextStep"]);
    return { ...each };
  });
  return {
    name: options.name,
    kind: { case: "branch", value: { cases: copies, defaultStep: options.defaultStep } },
  };
}

export function repeatStep(fromStep: string, options: RepeatOptions): StepDraft {
  checkStep("a repeat", options, ["while", "until", "maxIterations"]);
  if ((options.while === undefined) === (options.until === undefined)) {
    throw invalid("a repeat takes exactly one of while, until");
  }
  const condition =
    options.while === undefined
      ? ({ case: "until", value: options.until } as const)
      : ({ case: "while", value: options.while } as const);
  const maxIterations = checkInteger("maxIterations", options.maxIterations, 1, 100_000);
  return { name: options.name, kind: { case: "repeat", value: { fromStep, condition, maxIterations } } };
}
