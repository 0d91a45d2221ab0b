import type { Run } from "../../engine/model/run.js";
import type { Offer } from "../../engine/owed.js";
import type { Rank } from "../../store/store.js";

export function laneOf(namespace: string, queue: string, handler: string, suspect = false): string {
  return `${namespace}:${String(queue.length)}:${queue}${suspect ? "!" : ":"}${handler}`;
}

export function partsOfLane(
  lane: string,
): { namespace: string } & Pick<Offer, "queue" | "handler" | "suspect"> {
  const [namespace = "", digits = ""] = lane.split(":", 2);
  const rest = lane.slice(namespace.length + digits.length + 2);
  const length = Number(digits);
  return {
    namespace,
    queue: rest.slice(0, length),
    handler: rest.slice(length + 1),
    suspect: rest[length] === "!",
  };
}

export function laneOfOffer(run: Run, { queue, handler, suspect }: Offer): string {
  return laneOf(run.origin.namespace, queue, handler, suspect);
}

export function rankOf(run: Run): Rank {
  return { priority: run.plan.priority, createdUs: run.origin.createdUs };
}
