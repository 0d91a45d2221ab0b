/**
 * A bundle in the format of an ES module has no `require`, yet the SDK and grpc-js are CommonJS, and ask it for Node's
 * own modules as they load. esbuild then looks for a global one. Importing this lends one, so import it first.
 */
const scope = globalThis as { require?: unknown };

// CommonJS gives every module its file's name, and such a bundle does not.
const lent = typeof __filename === "undefined" && scope.require === undefined;
if (lent) scope.require = requireBuiltin;

function requireBuiltin(name: string): object {
  const builtin = process.getBuiltinModule(name);
  if (!builtin)
    throw new Error(`"${name}" is not in the bundle: bundle it along with @weir/sdk, or leave out both`);
  return builtin;
}

/** Call it once everything has loaded, since other code may take a global `require` as a sign of CommonJS. */
export function takeRequireBack(): void {
  if (lent) delete scope.require;
}
