import { invalid } from "../errors.js";
import type { StepDraft } from "./draft.js";

/**
 * A step without a name takes its handler's, unless another step has or wants that name. Names are
 * hashed, so every SDK must follow the same rule.
 */
export function nameSteps(steps: readonly StepDraft[]): (string | undefined)[] {
  const claims = new Map<string | undefined, number>();
  for (const { name, defaultName } of steps) {
    const wanted = name || defaultName;
    claims.set(wanted, (claims.get(wanted) ?? 0) + 1);
  }
  return steps.map(({ name, defaultName, needsName }, index) => {
    if (name || defaultName === undefined) return name;
    if (claims.get(defaultName) === 1 && !isReserved(defaultName)) return defaultName;
    if (!needsName) return undefined;
    throw invalid(`step ${index} cannot take its handler's name "${defaultName}": set name or resultKey`);
  });
}

/** The service keeps names with a leading underscore for itself, and numbers the steps that have none. */
function isReserved(name: string): boolean {
  return /^_|^\d+$/.test(name);
}
