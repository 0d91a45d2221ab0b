export { durable } from "./durable.js";
export type { DurableOptions } from "./options.js";
export { stepOf } from "./tools.js";
