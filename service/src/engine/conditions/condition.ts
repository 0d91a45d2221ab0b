import { type CelInput, isCelError } from "@bufbuild/cel";
import { isInteger, parse as parseJson } from "lossless-json";
import { membersOf } from "../json/text.js";
import { aboveCeiling, invalidState } from "../model/budget.js";
import type { Decision } from "../model/decision.js";
import type { StepContext } from "../model/plan.js";
import { CEILINGS } from "../support/ceilings.js";
import { invalid, quote } from "../support/errors.js";
import { costOf } from "./cost.js";
import { programOf } from "./program.js";

/** What the cases of a branch share: the state as far as it has been read, and one ceiling on their cost. */
export interface Meter {
  readonly values: Map<string, CelInput>;
  whole: boolean;
  cost: number;
}

export function newMeter(): Meter {
  return { values: new Map(), whole: false, cost: 0 };
}

/** Says whether it holds for the run's state. If it cannot tell, it fails the run and returns undefined. */
export type Condition = (decision: Decision, meter?: Meter) => boolean | undefined;

/** What parsing a byte of the state costs, in the units of `costOf`. */
const PARSE_COST = 5;
/**
 * What compiling a character of the source costs. It counts towards a decision's effort even if the program was
 * cached, so that what a run does never depends on the cache.
 */
const COMPILE_COST = 100;

/** Whole numbers are CEL's ints, so that long ids compare exactly and `state.n + 1` works. */
function numberOf(text: string): bigint | number {
  const whole = isInteger(text) && text.length <= 20 ? BigInt(text) : undefined;
  return whole !== undefined && BigInt.asIntN(64, whole) === whole ? whole : Number(text);
}

/** Maps, since the library would take an object with a "$typeName" key for a message. */
function celValueOf(value: unknown): CelInput {
  if (Array.isArray(value)) return value.map(celValueOf);
  if (typeof value !== "object" || value === null) return value as CelInput;
  return new Map(Object.entries(value).map(([key, member]) => [key, celValueOf(member)]));
}

function readValue(json: string): CelInput {
  return celValueOf(
    parseJson(json, null, { parseNumber: numberOf, onDuplicateKey: ({ newValue }) => newValue }),
  );
}

export function compileCondition(
  source: string,
  path: string,
  { conditions }: Pick<StepContext, "conditions">,
): Condition {
  if ((conditions.bytes += Buffer.byteLength(source)) > CEILINGS.conditionBytes)
    throw invalid(
      path,
      `the conditions of a definition may have ${String(CEILINGS.conditionBytes)} bytes in all`,
    );
  if (!conditions.checked) programOf(source, path);

  return (decision, meter = newMeter()) => {
    const { expr, keys, evaluate } = programOf(source, path);
    const { state } = decision.run;
    const before = meter.cost;
    if (!meter.whole) {
      const members = keys ? [...keys].map((key) => [key, state.get(key)] as const) : membersOf(state.json);
      for (const [key, json] of members) {
        if (json === undefined || meter.values.has(key)) continue;
        meter.values.set(key, readValue(json));
        meter.cost += PARSE_COST * (key.length + json.length);
      }
      meter.whole = !keys;
    }
    meter.cost += costOf(expr, meter.values);
    if (decision.fail(aboveCeiling("the cost of a condition", CEILINGS.conditionCost, Math.ceil(meter.cost))))
      return undefined;
    decision.effort += meter.cost - before + COMPILE_COST * source.length;
    const result = evaluate(meter.values);
    if (typeof result === "boolean") return result;
    const problem = isCelError(result) ? `failed: ${quote(result.message)}` : "is neither true nor false";
    decision.fail(invalidState(`the condition ${quote(source)} ${problem}`));
    return undefined;
  };
}
