import type { StepContext } from "../model/plan.js";
import { invalid, quote } from "../support/errors.js";

const END = "_end";

/** The index of the step that a field names. That of "_end" is past the last. */
export function compileJump(name: string, path: string, { stepIndexes }: StepContext): number {
  const index = name === END ? stepIndexes.size : stepIndexes.get(name);
  if (index === undefined) throw invalid(path, `no step is named ${quote(name)}`);
  return index;
}
