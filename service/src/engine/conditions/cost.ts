import type { parse } from "@bufbuild/cel";
import type { State } from "../json/state.js";

export type Expr = ReturnType<typeof parse>["expr"];

export const STATE = "state";

/** What evaluating one node costs besides its operands, in bytes handled. */
const NODE_COST = 50;

export function childrenOf({ exprKind: { case: kind, value } }: Expr): Expr[] {
  let children: (Expr | undefined)[] = [];
  if (kind === "selectExpr") children = [value.operand];
  if (kind === "callExpr") children = [value.target, ...value.args];
  if (kind === "listExpr") children = value.elements;
  if (kind === "structExpr") {
    children = value.entries.flatMap(({ keyKind, value: entry }) => [
      keyKind.case === "mapKey" ? keyKind.value : undefined,
      entry,
    ]);
  }
  if (kind === "comprehensionExpr")
    children = [value.iterRange, value.loopCondition, value.loopStep, value.result];
  return children.filter((child) => child !== undefined);
}

export function nameOf(expr: Expr | undefined): string | undefined {
  return expr?.exprKind.case === "identExpr" ? expr.exprKind.value.name : undefined;
}

function textOf(expr: Expr | undefined): string | undefined {
  const constant = expr?.exprKind.case === "constExpr" ? expr.exprKind.value.constantKind : undefined;
  return constant?.case === "stringValue" ? constant.value : undefined;
}

/** The key that `state.key` or `state["key"]` reads. */
export function stateKeyOf({ exprKind: { case: kind, value } }: Expr): string | undefined {
  if (kind === "selectExpr" && nameOf(value.operand) === STATE) return value.field;
  const indexes = kind === "callExpr" && value.function === "_[_]" && nameOf(value.args[0]) === STATE;
  return indexes ? textOf(value.args[1]) : undefined;
}

/**
 * Bounds the work of evaluating an expression on this state, without doing it: the library cannot be stopped
 * once it has begun. A loop's item counts at the average size, which is exact in sum because loops do not nest.
 */
export function costOf(root: Expr, state: State): number {
  let cost = 0;

  /** Returns a bound on the bytes of the value. */
  function visit(expr: Expr, times: number, item?: { name: string; bytes: number }): number {
    cost += times * NODE_COST;
    const key = stateKeyOf(expr);
    if (key !== undefined) return state.get(key)?.length ?? 0;
    const { case: kind, value } = expr.exprKind;
    if (kind === "constExpr")
      return (
        8 +
        (value.constantKind.case === "bytesValue" ? value.constantKind.value : (textOf(expr) ?? "")).length
      );
    if (kind === "identExpr")
      return value.name === item?.name ? item.bytes : value.name === STATE ? state.bytes : 8;
    if (kind === "comprehensionExpr" && value.iterRange && value.loopStep) {
      const bytes = visit(value.iterRange, times, item);
      const listKey = stateKeyOf(value.iterRange);
      const count = Math.max(
        1,
        (listKey === undefined ? undefined : state.items(listKey)?.length) ?? bytes / 2,
      );
      return count * visit(value.loopStep, times * count, { name: value.iterVar, bytes: bytes / count });
    }
    const sizes = childrenOf(expr).map((child) => visit(child, times, item));
    const bytes = sizes.reduce((sum, size) => sum + size, 0);
    if (kind === "callExpr")
      cost += times * (value.function === "matches" ? sizes.reduce((a, b) => a * b, 1) : bytes);
    return bytes;
  }

  visit(root, 1);
  return cost;
}
