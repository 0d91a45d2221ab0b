import assert from "node:assert/strict";
import type { Truth } from "./truth.js";

/** Compares how often callers were told that they did something with how often it was done. */
export class Effects {
  private readonly tallies = new Map<string, { unanswered: number; claimed: number }>();

  constructor(
    private readonly truth: Truth,
    private readonly namespace: string,
  ) {}

  /** Returns the function to call on a definite answer, with whether it says that this attempt took effect. */
  attempt(id: string): (tookEffect: boolean) => true {
    const tally = this.tallies.get(id) ?? { unanswered: 0, claimed: 0 };
    this.tallies.set(id, tally);
    tally.unanswered++;
    return (tookEffect) => {
      tally.unanswered--;
      if (tookEffect) tally.claimed++;
      return true;
    };
  }

  check(): void {
    const done: string[] = [];
    for (const { run, entries, rules } of this.truth.accounts.values()) {
      if (run.origin.namespace !== this.namespace) continue;
      if (run.origin.labels.length > 0 && !run.origin.parent)
        done.push(new Map(run.origin.labels).get("order") ?? "");
      for (const { event } of entries) {
        if (event.type === "signalReceived") done.push((JSON.parse(event.data) as { id: string }).id);
        if (event.type === "gateAnswered") done.push(event.id);
        if (event.type === "runRetried" || "retriesFailed" in event) done.push(`retry ${run.id}`);
      }
      for (const id of rules.childIds) assert(this.truth.accounts.has(id), `the child ${id} is missing`);
    }
    for (const [id, { unanswered, claimed }] of this.tallies) {
      const times = done.filter((each) => each === id).length;
      const most = Math.min(claimed + unanswered, id.startsWith("retry") ? Infinity : 1);
      if (times < claimed || times > most)
        assert.fail(
          `${id} took effect ${String(times)} times, but ${String(claimed)} callers heard so and ${String(unanswered)} heard nothing`,
        );
    }
  }
}
