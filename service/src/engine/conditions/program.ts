import { parse } from "@bufbuild/cel";
import { LRUCache } from "lru-cache";
import { invalid, quote, Refusal } from "../support/errors.js";
import { evaluatorOf, isFunction } from "./library.js";
import { APPEND, childrenOf, type Expr, nameOf, STATE, stateKeyOf, textOf } from "./syntax.js";

/** A condition that is ready to be evaluated. */
export interface Program {
  readonly expr: Expr;
  /** The state's keys that it reads, unless it may read any. */
  readonly keys: ReadonlySet<string> | undefined;
  readonly evaluate: ReturnType<typeof evaluatorOf>;
}

const MAX_BRACKETS = 128;
const MAX_DEPTH = 128;
const TYPE_NAMES = ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];

const CACHE_BYTES = 16 * 1024 * 1024;
const PROGRAM_BYTES = 1000;
const NODE_BYTES = 600;
/** The parser builds a string literal one character at a time, and V8 keeps each join. */
const CHARACTER_BYTES = 40;
/** In `a.b.c`, the library keeps at each name a list of all those before it. */
const NAME_BYTES = 24;

/**
 * A program takes a hundred times the memory of its source, and a run evaluates one at a time. So plans hold only
 * the source, and all of them share these.
 */
const programs = new LRUCache<string, Program>({
  maxSize: CACHE_BYTES,
  sizeCalculation: ({ expr }, source) => PROGRAM_BYTES + CHARACTER_BYTES * source.length + treeBytes(expr, 0),
});

function treeBytes(expr: Expr, names: number): number {
  const below = expr.exprKind.case === "selectExpr" ? names + 1 : 0;
  return childrenOf(expr).reduce(
    (sum, child) => sum + treeBytes(child, below),
    NODE_BYTES + NAME_BYTES * names,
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

function compileProgram(source: string, path: string): Program {
  // The parser recurses, and whether a definition is valid must not depend on the stack that is left.
  if ((source.match(/[([{]/g)?.length ?? 0) > MAX_BRACKETS)
    throw invalid(path, `may open ${String(MAX_BRACKETS)} brackets at most`);
  try {
    const { expr } = parse(source);
    return { expr, keys: prepare(expr, path), evaluate: evaluatorOf(expr) };
  } catch (error) {
    if (error instanceof Refusal) throw error;
    throw invalid(path, `is not a CEL expression: ${quote((error as Error).message)}`);
  }
}

/** Refuses a source that is not a condition. `path` names it in the refusal. */
export function programOf(source: string, path: string): Program {
  let program = programs.get(source);
  if (!program) programs.set(source, (program = compileProgram(source, path)));
  return program;
}
