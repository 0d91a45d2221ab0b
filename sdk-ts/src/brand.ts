/**
 * Makes `instanceof` hold across copies of the SDK. A program easily has two, as when a library of handlers brings its
 * own, and each copy has classes of its own. `name` is given as text, since a minifier renames classes.
 */
export function brand(branded: abstract new (...args: never[]) => object, name: string): void {
  const mark = Symbol.for(`@weir/sdk.${name}`);
  Object.defineProperty(branded.prototype, mark, { value: true });
  Object.defineProperty(branded, Symbol.hasInstance, {
    value(this: unknown, value: unknown): boolean {
      // A subclass inherits this method, and must not claim its parent's instances.
      if (this !== branded) return Function.prototype[Symbol.hasInstance].call(this, value);
      return typeof value === "object" && value !== null && mark in value;
    },
  });
}
