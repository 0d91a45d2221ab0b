import {
  celEnv,
  celFunc,
  type CelInput,
  type CelList,
  celList,
  type CelResult,
  CelScalar,
  listType,
  plan,
} from "@bufbuild/cel";
import { RE2JS } from "@bufbuild/re2";
import { APPEND, type Expr, STATE } from "./syntax.js";

const LIST = listType(CelScalar.DYN);

/** Both last for one evaluation. The library would compile a pattern again for every item. */
const patterns = new Map<string, RE2JS>();
const growing = new Map<CelList, CelInput[]>();

function compile(pattern: string): RE2JS {
  const compiled = patterns.get(pattern) ?? RE2JS.compile(pattern);
  patterns.set(pattern, compiled);
  return compiled;
}

/** The library's "+" nests one list in another for every item, and overflows the stack at a few thousand. */
const append = celFunc(APPEND, [LIST, LIST], LIST, (list, more) => {
  const items = growing.get(list);
  if (items) {
    items.push(...more);
    return list;
  }
  const first = [...list, ...more];
  const started = celList(first);
  growing.set(started, first);
  return started;
});

const ENV = celEnv({ funcs: [append], re2: { compile } });

export function isFunction(name: string): boolean {
  return ENV.funcs.find(name) !== undefined;
}

export function evaluatorOf(expr: Expr): (state: CelInput) => CelResult {
  const evaluate = plan(ENV, expr);
  return (state) => {
    // A loop may make an error for every item, and their stack traces would cost far more than the loop.
    const { stackTraceLimit } = Error;
    Error.stackTraceLimit = 0;
    try {
      return evaluate({ [STATE]: state });
    } finally {
      Error.stackTraceLimit = stackTraceLimit;
      patterns.clear();
      growing.clear();
    }
  };
}
