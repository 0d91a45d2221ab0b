import { brand } from "./brand.js";
import { messageOf } from "./describe-error.js";
import { PermanentError } from "./errors.js";
import { andThen, applySchema, type Eventually, isPromise, type Schema } from "./schema.js";

type Run = (state: unknown, task: unknown) => Eventually<unknown>;

/** The handler returned, so its work was done, but its output does not fit its schema. */
export class OutputError extends PermanentError {
  static {
    brand(this, "OutputError");
  }
}

/** Gives the handler what the schema makes of the state. The next attempt would get the same, so a misfit is final. */
export function withStateSchema(run: Run, schema: Schema, name: string): Run {
  const refuse = (issues: string): Error =>
    new PermanentError(`the state does not fit the schema of handler "${name}": ${issues}`);
  return (state, task) =>
    andThen(applySchema(schema, state, "state", refuse), (checked) => run(checked, task));
}

/** Returns what the schema makes of the handler's output. */
export function withOutputSchema(run: Run, schema: Schema, name: string): Run {
  // A conversion may throw instead of naming an issue. Either way, the work must not be done and paid for again.
  const refuse = (error: unknown): never => {
    throw new OutputError(`the output does not fit the schema of handler "${name}": ${messageOf(error)}`);
  };
  const check = (output: unknown = {}): Eventually<object> => {
    try {
      const checked = applySchema(schema, output, "output", (issues) => new Error(issues));
      const whole = andThen(checked, (value) => keepingJump(value, output));
      return isPromise(whole) ? whole.then(undefined, refuse) : whole;
    } catch (error) {
      return refuse(error);
    }
  };
  return (state, task) => andThen(run(state, task), check);
}

/** Most schemas drop the keys that they do not know, and the run would go on at the wrong step. */
function keepingJump(checked: object, output: unknown): object {
  const jump = (output as { _next_step?: unknown } | null)?._next_step;
  return jump === undefined ? checked : { _next_step: jump, ...checked };
}
