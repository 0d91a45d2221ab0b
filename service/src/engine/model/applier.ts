import type { Draft } from "./run.js";

/** How each of these events changes a run. An applier decides nothing, so a stored history always replays to the same run. */
export type Appliers<Events extends { type: string }, Target = Draft> = {
  [Type in Events["type"]]: (target: Target, event: Extract<Events, { type: Type }>, timeMs: number) => void;
};
