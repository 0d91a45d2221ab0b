import assert from "node:assert/strict";
import type { EventOf } from "../../../../service/dist/engine/model/events.js";
import { stepId } from "../../../../service/dist/engine/model/progress/handlers.js";
import type { Run } from "../../../../service/dist/engine/model/run.js";

interface Reservation {
  readonly cost: number;
  readonly ledger: string | undefined;
}

/** What a run's history may say of the steps inside its handlers. */
export class StepRules {
  /** By the sequence of the lease, and the key. */
  readonly reservations = new Map<string, Reservation>();
  /** The steps whose functions have returned, each with the token of the attempt that stored it. */
  readonly outputs: { token: string; key: string }[] = [];
  /** What the ended steps were charged, as far as they had reserved it. */
  settled = 0;
  /** By visit, item and key: the sequence at which the step was stored, and whether it had succeeded. */
  private readonly stored = new Map<string, { sequence: number; succeeded: boolean }>();

  get reserved(): number {
    return [...this.reservations.values()].reduce((sum, { cost }) => sum + cost, 0);
  }

  started({ lease, key, cost, ledger }: EventOf<"handlerStepStarted">): void {
    assert(!this.reservations.has(`${String(lease)} ${key}`), "a step reserves twice");
    this.reservations.set(`${String(lease)} ${key}`, { cost, ledger });
  }

  ended({ item, key, lease, cost, outcome }: EventOf<"handlerStepEnded">, run: Run): void {
    this.settled += Math.min(cost, this.reservations.get(`${String(lease)} ${key}`)?.cost ?? 0);
    this.reservations.delete(`${String(lease)} ${key}`);
    if (!outcome) return;
    const id = `${String(run.visit)} ${stepId(item, key)}`;
    assert(!this.stored.has(id), "a step is stored twice");
    this.stored.set(id, { sequence: run.sequence, succeeded: outcome.output !== undefined });
    if (outcome.output?.startsWith('"'))
      this.outputs.push({ token: JSON.parse(outcome.output) as string, key });
  }

  dropped({ ids }: EventOf<"handlerStepsDropped">, { visit }: Run): void {
    for (const id of ids.map((each) => `${String(visit)} ${each}`)) {
      assert(!this.stored.get(id)?.succeeded, "a step's result is dropped");
      this.stored.delete(id);
    }
  }

  /** Whether the step had its result before this lease began. */
  hadSucceeded(visit: number, item: number, key: string, lease: number): boolean {
    const step = this.stored.get(`${String(visit)} ${stepId(item, key)}`);
    return !!step?.succeeded && step.sequence < lease;
  }
}
