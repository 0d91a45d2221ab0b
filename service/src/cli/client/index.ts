// All that the client commands load. scripts/bundle-cli.js makes one file of it.
export * as admin from "./admin.js";
export { watch } from "./follow.js";
export * as inspect from "./inspect.js";
export * as output from "./output.js";
export { perform } from "./session.js";
export * as steer from "./steer.js";

/** Only these wait for the YAML parser. */
export const definitions = (): Promise<typeof import("./definitions.js")> => import("./definitions.js");
