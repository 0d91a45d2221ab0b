import { APPEND, childrenOf, type Expr, nameOf, STATE, textOf } from "./syntax.js";

// All costs are in bytes handled, or what takes about as long.
const NODE_COST = 50;
const TIME_ZONE_COST = 10_000;
/** For each byte of a text that is read as a number. */
const CONVERSION_COST = 20;
/** For each byte of a text and each instruction of a pattern. */
const MATCH_COST = 3;
const INSTRUCTION_COMPILE_COST = 100;
/** A Unicode class, or a range beyond ASCII, may be case-folded letter by letter. */
const WIDE_CLASS_COST = 2_000_000;
const MOST_REPEATS = 1000;
const SCALAR_BYTES = 8;

/** Their results are as large as their operands. Those of all others are scalars. */
const PASSING_ON = [APPEND, "_+_", "_?_:_", "_[_]", "bytes", "dyn", "string"];
const CONVERSIONS = ["double", "int", "uint"];

/** Bounds on a value: its bytes, and its items if they are known to be fewer. */
interface Bound {
  readonly bytes: number;
  readonly count?: number | undefined;
}

function bytesOf(value: unknown): number {
  if (typeof value === "string") return SCALAR_BYTES + value.length;
  if (!Array.isArray(value) && !(value instanceof Map)) return SCALAR_BYTES;
  let bytes = SCALAR_BYTES;
  for (const member of value as Iterable<unknown>) bytes += bytesOf(member);
  return bytes;
}

function countOf(value: unknown): number | undefined {
  return Array.isArray(value) ? value.length : value instanceof Map ? value.size : undefined;
}

/** The part of the state that a fixed path such as `state.a["b"][0]` leads to. Null if there is none. */
function valueAt(expr: Expr, state: unknown): unknown {
  if (nameOf(expr) === STATE) return state;
  const { case: kind, value } = expr.exprKind;
  let [operand, key]: [Expr?, unknown?] = kind === "selectExpr" ? [value.operand, value.field] : [];
  if (kind === "callExpr" && value.function === "_[_]" && value.args[1]?.exprKind.case === "constExpr")
    [operand, key] = [value.args[0], value.args[1].exprKind.value.constantKind.value];
  const holder = operand && valueAt(operand, state);
  if (holder === undefined) return undefined;
  if (holder instanceof Map) return holder.get(key) ?? null;
  return (Array.isArray(holder) ? (holder[Number(key)] as unknown) : undefined) ?? null;
}

/** A counted repetition is compiled into that many copies. */
function instructionsOf(pattern: string): number {
  let [instructions, copies] = [pattern.length, 1];
  for (const [, group, least, most] of pattern.matchAll(/(\)(?:\\[QE])*)?\{(\d+)(?:,(\d*))?\}/g)) {
    const repeats = Math.min(MOST_REPEATS, Math.max(1, Number(least), Number(most ?? 0)));
    if (group) copies = Math.min(MOST_REPEATS, copies * repeats);
    else instructions += repeats;
  }
  return instructions * copies;
}

function compileCost(pattern: string): number {
  const wide = pattern.match(/\\[pP]|-(?:\\x|\P{ASCII})/gu)?.length ?? 0;
  return (
    instructionsOf(pattern) * INSTRUCTION_COMPILE_COST +
    (wide * WIDE_CLASS_COST) / (/\(\?\w*i/.test(pattern) ? 1 : 100)
  );
}

/**
 * Bounds the work of evaluating an expression on this state, without doing it: the library cannot be stopped
 * once it has begun. A loop's item counts at the average size, which is exact in sum because loops do not nest.
 */
export function costOf(root: Expr, state: unknown): number {
  let cost = 0;
  const measured = new Map<unknown, number>();

  function visit(expr: Expr, times: number, item?: { name: string; bytes: number }): Bound {
    cost += times * NODE_COST;
    const known = valueAt(expr, state);
    if (known !== undefined) {
      for (let [at] = childrenOf(expr); at; [at] = childrenOf(at)) cost += (times * NODE_COST) / 2;
      if (expr.exprKind.case === "selectExpr" && expr.exprKind.value.testOnly) return { bytes: SCALAR_BYTES };
      const bytes = measured.get(known) ?? bytesOf(known);
      measured.set(known, bytes);
      return { bytes, count: countOf(known) };
    }
    const { case: kind, value } = expr.exprKind;
    if (kind === "constExpr") {
      const text = value.constantKind.case === "bytesValue" ? value.constantKind.value : (textOf(expr) ?? "");
      return { bytes: SCALAR_BYTES + text.length };
    }
    if (kind === "identExpr") return { bytes: value.name === item?.name ? item.bytes : SCALAR_BYTES };
    if (kind === "comprehensionExpr" && value.iterRange && value.loopStep) {
      const range = visit(value.iterRange, times, item);
      const count = Math.max(1, range.count ?? range.bytes / SCALAR_BYTES);
      const each = visit(value.loopStep, times * count, { name: value.iterVar, bytes: range.bytes / count });
      return value.accuInit?.exprKind.case === "listExpr"
        ? { bytes: count * each.bytes, count }
        : { bytes: SCALAR_BYTES };
    }
    const operands = childrenOf(expr).map((child) => visit(child, times, item));
    const bytes = operands.reduce((sum, operand) => sum + operand.bytes, 0);
    if (kind === "selectExpr") return { bytes };
    if (kind !== "callExpr") return { bytes: SCALAR_BYTES + bytes, count: operands.length };

    const name = value.function;
    if (name === "matches") {
      const pattern = textOf(value.args.at(-1)) ?? "";
      cost += compileCost(pattern) + times * MATCH_COST * instructionsOf(pattern) * (operands[0]?.bytes ?? 0);
    } else if (name !== "size" || operands[0]?.count === undefined) {
      cost += times * bytes * (CONVERSIONS.includes(name) ? CONVERSION_COST : 1);
      if (name.startsWith("get") && value.args.length > 0) cost += times * TIME_ZONE_COST;
    }
    return { bytes: PASSING_ON.includes(name) ? bytes : SCALAR_BYTES };
  }

  visit(root, 1);
  return cost;
}
