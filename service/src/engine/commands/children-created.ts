import type { Decision } from "../decision.js";

/** Every run of the start at this visit exists. */
export interface ChildrenCreated {
  readonly kind: "childrenCreated";
  readonly visit: number;
}

export function childrenCreated(decision: Decision, { visit }: ChildrenCreated): void {
  const { run } = decision;
  if (run.visit === visit && run.start?.created === false)
    decision.emit({ type: "childrenCreated", note: true });
}
