import type { Call } from "../src/api/route.js";
import { Cancellation } from "../src/runtime/support/cancellation.js";

export function callFrom(namespace: string): Call {
  return { header: () => namespace, cancellation: new Cancellation() };
}
