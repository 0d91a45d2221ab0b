import { expect, test } from "@jest/globals";
import fc from "fast-check";
import type { LeasedTask } from "../../engine/commands/lease.js";
import { State } from "../../engine/json/state.js";
import { objectOf } from "../../engine/json/text.js";
import { SentStates } from "./sent-states.js";

const key = fc.constantFrom("a", "b", "c", "7");
const change = fc.record({
  runId: fc.constantFrom("x", "y", "z"),
  how: fc.constantFrom("merge", "merge", "remove", "reload", "items"),
  key,
  length: fc.constantFrom(1, 1500, 4000),
  sends: fc.boolean(),
  endsResponse: fc.boolean(),
});

test("a worker that applies every update has each task's state, within its bound", () => {
  fc.assert(
    fc.property(fc.array(change, { maxLength: 60, size: "max" }), (changes) => {
      const sent = new SentStates(12_000);
      const states = new Map<string, State>();
      const kept = new Map<string, Map<string, string>>();
      for (const [index, { runId, how, key, length, sends, endsResponse }] of changes.entries()) {
        let state = states.get(runId) ?? State.EMPTY;
        if (how === "merge") state = state.with([[key, JSON.stringify(String(index).padEnd(length))]]);
        if (how === "remove") state = state.withoutAll([key]);
        if (how === "reload") state = State.of(state.json);
        states.set(runId, state);
        if (how === "items") state = state.without(key);
        const update = sends && sent.updateFor({ runId, state } as LeasedTask);
        if (update) {
          kept.set(runId, new Map([...(update.reset ? [] : kept.get(runId)!), ...update.members]));
          expect(objectOf([...kept.get(runId)!])).toBe(state.json);
        }
        if (!endsResponse) continue;
        for (const forgotten of sent.takeForgotten()) kept.delete(forgotten);
        expect(
          [...kept.values()].map((members) => objectOf([...members])).join("").length,
        ).toBeLessThanOrEqual(12_000);
      }
    }),
    { seed: 1, numRuns: 300 },
  );
});
