import { celEnv, type CelInput, isCelError, parse, plan } from "@bufbuild/cel";
import { isInteger, parse as parseJson } from "lossless-json";
import { CEILINGS } from "../ceilings.js";
import type { Decision } from "../decision.js";
import { invalid, quote } from "../errors.js";
import { membersOf } from "../json/text.js";
import { aboveCeiling, invalidState } from "../limits.js";
import { childrenOf, costOf, type Expr, nameOf, STATE, stateKeyOf } from "./cost.js";

/** Says whether it holds for the run's state. If it cannot tell, it fails the run and returns undefined. */
export type Condition = (decision: Decision) => boolean | undefined;

const ENV = celEnv();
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

/** Refuses what could never be evaluated. Returns the state's keys that are read, unless it may be any. */
function check(root: Expr, path: string): Set<string> | undefined {
  const keys = new Set<string>();
  let wholeState = false as boolean;

  function visit(expr: Expr, names: readonly string[], inLoop: boolean): void {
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
    if (kind === "callExpr" && /^[a-z]/i.test(value.function) && !ENV.funcs.find(value.function)) {
      throw invalid(path, `CEL has no function ${quote(value.function)}`);
    }
    if (kind === "comprehensionExpr" && (inLoop || value.iterVar === STATE)) {
      throw invalid(
        path,
        inLoop ? "may not have one loop over a list inside another" : 'may not name an item "state"',
      );
    }
    for (const child of childrenOf(expr)) {
      if (kind !== "comprehensionExpr" || child === value.iterRange) visit(child, names, inLoop);
      else visit(child, [...names, value.iterVar, value.accuVar], true);
    }
  }

  visit(root, TYPE_NAMES, false);
  return wholeState ? undefined : keys;
}

export function compileCondition(source: string, path: string): Condition {
  let expr: Expr;
  let evaluate: ReturnType<typeof plan>;
  try {
    expr = parse(source).expr;
    evaluate = plan(ENV, expr);
  } catch (error) {
    throw invalid(path, `is not a CEL expression: ${quote((error as Error).message)}`);
  }
  const keys = check(expr, path);

  return (decision) => {
    const { state } = decision.run;
    const members = keys ? [...keys].map((key) => [key, state.get(key)] as const) : membersOf(state.json);
    const cost = members.reduce((sum, [, json = ""]) => sum + PARSE_COST * json.length, costOf(expr, state));
    if (decision.fail(aboveCeiling("the cost of a condition", CEILINGS.conditionCost, Math.ceil(cost))))
      return undefined;
    decision.effort += cost;
    const values = members.flatMap(([key, json]) =>
      json === undefined ? [] : [[key, readValue(json)] as const],
    );
    const result = evaluate({ [STATE]: new Map(values) });
    if (typeof result === "boolean") return result;
    const problem = isCelError(result) ? `failed: ${quote(result.message)}` : "is neither true nor false";
    decision.fail(invalidState(`the condition ${quote(source)} ${problem}`));
    return undefined;
  };
}
