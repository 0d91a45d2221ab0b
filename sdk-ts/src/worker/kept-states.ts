import { parseJson } from "../json.js";
import type * as pb from "../proto.js";

type Members = ReadonlyMap<string, unknown>;

const NO_MEMBERS: Members = new Map();

/** A plain assignment to "__proto__" would change the object's prototype. */
function setMember(object: Record<string, unknown>, key: string, value: unknown): void {
  if (key !== "__proto__") object[key] = value;
  else Object.defineProperty(object, key, { value, writable: true, enumerable: true, configurable: true });
}

/** Far quicker than parsing again, or than structuredClone, since long strings are shared and not copied. */
function copyOf(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(copyOf);
  const copy = Object.create(Object.getPrototypeOf(value) as object) as Record<string, unknown>;
  for (const [key, member] of Object.entries(value)) setMember(copy, key, copyOf(member));
  return copy;
}

/** The states that a worker keeps for one stream, so that it is sent only what changes. */
export class KeptStates {
  private readonly byRun = new Map<string, Members>();

  /** Call it for each task as it arrives. The function that it returns makes a copy of that task's state. */
  take({ runId, stateJson, stateUpdate }: pb.LeasedTask): () => unknown {
    if (!stateUpdate) return () => parseJson(stateJson);
    let members = (stateUpdate.reset ? undefined : this.byRun.get(runId)) ?? NO_MEMBERS;
    if (stateUpdate.members.length > 0) {
      const changed = new Map(members);
      for (const { keyJson, valueJson } of stateUpdate.members)
        changed.set(JSON.parse(keyJson) as string, parseJson(valueJson));
      members = changed;
    }
    this.byRun.set(runId, members);
    return () => {
      const state = {};
      for (const [key, value] of members) setMember(state, key, copyOf(value));
      return state;
    };
  }

  forget(runIds: readonly string[]): void {
    for (const runId of runIds) this.byRun.delete(runId);
  }
}
