import type { State } from "../json/state.js";
import { describe } from "../json/text.js";
import { invalidState } from "../model/budget.js";
import type { Failure } from "../model/run.js";
import { quote } from "../support/errors.js";

/** The failure for a key that does not hold what a step needs, such as "a list". */
export function lacking(state: State, key: string, wanted: string): Failure {
  const json = state.get(key);
  const found = json === undefined ? "the state has no such key" : `it holds ${describe(json)}`;
  return invalidState(`the step needs ${wanted} under the state key ${quote(key)}, but ${found}`);
}
