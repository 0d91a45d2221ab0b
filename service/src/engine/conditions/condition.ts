import { type CelInput, isCelError, parse } from "@bufbuild/cel";
import { isInteger, parse as parseJson } from "lossless-json";
import { CEILINGS } from "../ceilings.js";
import type { Decision } from "../decision.js";
import { invalid, quote, Refusal } from "../errors.js";
import { membersOf } from "../json/text.js";
import { aboveCeiling, invalidState } from "../limits.js";
import type { StepContext } from "../plan.js";
import { costOf } from "./cost.js";
import { evaluatorOf, isFunction } from "./library.js";
import { APPEND, childrenOf, type Expr, nameOf, STATE, stateKeyOf, textOf } from "./syntax.js";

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

const MAX_BRACKETS = 128;
const MAX_DEPTH = 128;
const TYPE_NAMES = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];
/** What parsing a byte of the state costs, in the units of `costOf`. */
const PARSE_COST = 5;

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

/** Refuses what could never be evaluated, and puts in APPEND. Returns the state's keys that are read, unless it may be any. */
function prepare(root: Expr, path: string): Set<string> | undefined {
  const keys = new Set<string>();
  let wholeState = false as boolean;

  function visit(expr: Expr, names: readonly string[], inLoop: boolean, depth: number): void {
    if (depth > MAX_DEPTH) throw invalid(path, `is nested more than ${String(MAX_DEPTH)} levels deep`);
    const key = stateKeyOf(expr);
    if (key !== undefined) {
      keys.add(key);
      return;
    }
    const { case: kind, value } = expr.exprKind;
    const name = nameOf(expr);
    if (name === STATE) wholeState = true;
    else if (name !== undefined && !names.includes(name)) {
      throw invalid(path, `${quote(name)} is not defined; a key of the state is written state.${name}`);
    }
    if (kind === "callExpr" && /^[a-z]/i.test(value.function) && !isFunction(value.function)) {
      throw invalid(path, `CEL has no function ${quote(value.function)}`);
    }
    if (kind === "callExpr" && value.function === "matches" && textOf(value.args.at(-1)) === undefined)
      throw invalid(path, "needs the pattern of matches() written out as a string");
    if (kind === "callExpr" && value.function === "_+_" && value.args[1]?.exprKind.case === "listExpr") {
      // No source can name a macro's accumulator, so nothing else sees the list that grows.
      if (nameOf(value.args[0]) === "@result") value.function = APPEND;
    }
    if (kind === "comprehensionExpr" && (inLoop || value.iterVar === STATE)) {
      throw invalid(
        path,
        inLoop ? "may not have one loop over a list inside another" : 'may not name an item "state"',
      );
    }
    for (const child of childrenOf(expr)) {
      if (kind !== "comprehensionExpr" || child === value.iterRange) visit(child, names, inLoop, depth + 1);
      else visit(child, [...names, value.iterVar, value.accuVar], true, depth + 1);
    }
  }

  visit(root, TYPE_NAMES, false, 1);
  return wholeState ? undefined : keys;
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
  // The parser recurses, and whether a definition is valid must not depend on the stack that is left.
  if ((source.match(/[([{]/g)?.length ?? 0) > MAX_BRACKETS)
    throw invalid(path, `may open ${String(MAX_BRACKETS)} brackets at most`);
  let keys: Set<string> | undefined;
  let expr: Expr;
  let evaluate: ReturnType<typeof evaluatorOf>;
  try {
    expr = parse(source).expr;
    keys = prepare(expr, path);
    evaluate = evaluatorOf(expr);
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw invalid(path, `is not a CEL expression: ${quote((error as Error).message)}`);
  }

  return (decision, meter = newMeter()) => {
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
    decision.effort += meter.cost - before;
    const result = evaluate(meter.values);
    if (typeof result === "boolean") return result;
    const problem = isCelError(result) ? `failed: ${quote(result.message)}` : "is neither true nor false";
    decision.fail(invalidState(`the condition ${quote(source)} ${problem}`));
    return undefined;
  };
}
