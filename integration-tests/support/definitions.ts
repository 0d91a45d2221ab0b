import { fromJson, type JsonObject } from "@bufbuild/protobuf";
import { WorkflowSchema } from "@weir/sdk/proto";

/** A definition from steps in their JSON form, as one would type them for curl. */
export function workflow(steps: JsonObject[], fields: JsonObject = {}) {
  return fromJson(WorkflowSchema, { name: "test", steps, ...fields }, { recursionLimit: 1000 });
}

/** A task step, named after its handler. */
export function task(handler: string, fields: JsonObject = {}): JsonObject {
  return { name: handler, task: { handler, ...fields } };
}

export function signal(name: string, fields: JsonObject = {}): JsonObject {
  return { waitForSignal: { name, ...fields } };
}

export function delay(duration: string): JsonObject {
  return { delay: { duration } };
}

/** A step "each" that runs the handler "item" over the key "items". */
export function forEach(fields: JsonObject = {}, taskFields: JsonObject = {}): JsonObject {
  return {
    name: "each",
    forEach: { itemsKey: "items", task: { handler: "item", ...taskFields }, ...fields },
  };
}

/** A step that starts a workflow "child" of these steps for each of the key "items". */
export function start(steps: JsonObject[], fields: JsonObject = {}): JsonObject {
  return { startWorkflows: { itemsKey: "items", definition: { name: "child", steps }, ...fields } };
}

export const ALL = { mode: "WAIT_MODE_ALL" };
export const ANY = { mode: "WAIT_MODE_ANY" };
export const quorum = (size: number) => ({ mode: "WAIT_MODE_QUORUM", quorum: size });
export const AT_ONCE = { initialBackoff: "0s" };

export const range = (length: number) => Array.from({ length }, (_, index) => index);
