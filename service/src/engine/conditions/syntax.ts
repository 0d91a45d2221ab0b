import type { parse } from "@bufbuild/cel";

export type Expr = ReturnType<typeof parse>["expr"];

export const STATE = "state";

/** Stands in for the "+" by which `map` and `filter` build their lists. */
export const APPEND = "@append";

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

export function textOf(expr: Expr | undefined): string | undefined {
  const constant = expr?.exprKind.case === "constExpr" ? expr.exprKind.value.constantKind : undefined;
  return constant?.case === "stringValue" ? constant.value : undefined;
}

/** The key that `state.key` or `state["key"]` reads. */
export function stateKeyOf({ exprKind: { case: kind, value } }: Expr): string | undefined {
  if (kind === "selectExpr" && nameOf(value.operand) === STATE) return value.field;
  const indexes = kind === "callExpr" && value.function === "_[_]" && nameOf(value.args[0]) === STATE;
  return indexes ? textOf(value.args[1]) : undefined;
}
