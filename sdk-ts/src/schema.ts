import type { StandardSchemaV1 } from "@standard-schema/spec";
import { placeOf } from "./checks.js";
import { invalid } from "./errors.js";

/** A Standard Schema of an object, as Zod, Valibot and ArkType make them. */
export type Schema<Given = unknown, Made = object> = StandardSchemaV1<Given, Made>;

/** What a schema takes. Without a schema, `Otherwise`. */
export type Unchecked<S, Otherwise = never> = S extends Schema ? StandardSchemaV1.InferInput<S> : Otherwise;

/** What a schema makes of that, with its defaults and conversions. Without a schema, `Otherwise`. */
export type Checked<S, Otherwise = never> = S extends Schema ? StandardSchemaV1.InferOutput<S> : Otherwise;

export type Eventually<T> = T | PromiseLike<T>;

/** A list of a thousand wrong items would otherwise bury the first. */
const MAX_ISSUES = 5;

export function checkSchema(what: string, schema: Schema | undefined): Schema | undefined {
  if (schema === undefined || typeof schema?.["~standard"]?.validate === "function") return schema;
  throw invalid(`${what} must be a Standard Schema, such as one of Zod or Valibot`);
}

export function isPromise<T>(value: Eventually<T>): value is PromiseLike<T> {
  return typeof (value as Partial<PromiseLike<T>> | undefined)?.then === "function";
}

/** Goes on at once if it can, so that a schema does not turn code that has no promises into code that has. */
export function andThen<T, U>(value: Eventually<T>, next: (value: T) => Eventually<U>): Eventually<U> {
  // A thenable of some library need not pass a result on, as a promise does.
  return isPromise(value) ? Promise.resolve(value).then(next) : next(value);
}

/**
 * What the schema makes of the value. If the value does not fit, this fails with what `refuse` makes of a text such as
 * `input["lines"][0]["count"]: expected a number`, where "input" is `root`.
 */
export function applySchema(
  schema: Schema,
  value: unknown,
  root: string,
  refuse: (issues: string) => Error,
): Eventually<object> {
  return andThen(schema["~standard"].validate(value), (result) => {
    if (!result.issues) return result.value;
    const texts = result.issues.slice(0, MAX_ISSUES).map(({ path = [], message }) => {
      const keys = Array.from(path, (segment) => (typeof segment === "object" ? segment.key : segment));
      return `${placeOf(root, keys)}: ${message}`;
    });
    const more = result.issues.length - texts.length;
    throw refuse([...texts, ...(more > 0 ? [`and ${more} more`] : [])].join("; "));
  });
}
