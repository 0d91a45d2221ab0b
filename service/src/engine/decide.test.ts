import type { JsonObject } from "@bufbuild/protobuf";
import { expect, test } from "@jest/globals";
import { GateAnswer } from "@weir/sdk/proto";
import fc from "fast-check";
import { forEach, range, scenario, type Scenario, start, task } from "../../test/scenario.js";
import type { LeasedTask } from "./commands/lease.js";
import { reservedCost } from "./model/cost.js";
import { Refusal } from "./support/errors.js";

const SEEDED = { seed: 1, numRuns: 150 };

const mode = fc.constantFrom<JsonObject>(
  {},
  { max_failures: 2 },
  { mode: "WAIT_MODE_ANY" },
  { mode: "WAIT_MODE_QUORUM", quorum: 2 },
);
const cost = fc.constantFrom<JsonObject>({}, { cost_units: 0 }, { cost_units: 3 });
const step = fc.oneof(
  cost.map((fields) => task("t", { ...fields, next_steps: ["0"] })),
  fc
    .tuple(mode, cost, fc.nat(3))
    .map(([fields, each, max_concurrency]) => forEach({ ...fields, max_concurrency }, each)),
  fc.constantFrom(start(), { delay: { duration: "1s" } }, { wait_for_signal: { name: "go" } }),
  fc.constantFrom<JsonObject>(
    { parallel: { tasks: [{ handler: "t" }, { handler: "u", cost_units: 2 }] } },
    { gate: { kind: "GATE_KIND_DECISION" }, timeout: "20s", on_timeout: "0" },
    { branch: { cases: [{ when: '"1" in state', next_step: "_end" }] } },
    {
      run_workflow: { definition: { name: "child", steps: [{ delay: { duration: "0s" } }] } },
      timeout: "9s",
    },
  ),
);
const extras = fc.constantFrom<JsonObject>(
  {},
  { compensation: { handler: "undo" } },
  { when: "size(state.items) > 1" },
);
const settings = fc.constantFrom<JsonObject>({}, { compensate_on_failure: true }, { timeout: "60s" });
const loop = fc.constantFrom<JsonObject[]>(
  [],
  [{ repeat: { from_step: "0", while: "true", max_iterations: 2 } }],
);
const budget = fc.record(
  {
    maxTransitions: fc.nat(8),
    maxForEachItems: fc.nat(6),
    maxStateBytes: fc.integer({ min: 30, max: 600 }),
    maxCostUnits: fc.nat(20),
    maxStartedWorkflows: fc.nat(8),
  },
  { requiredKeys: [] },
);

/** Each takes a small number, and the leases that were handed out and not yet answered. */
const MOVES: Record<string, (s: Scenario, n: number, out: LeasedTask[]) => unknown> = {
  lease: (s, n, out) =>
    out.push(...s.lease({ ...s.owed.offers.at(-1), maxTasks: 1 + n, declaredCost: n % 3 })),
  succeed: (s, n, out) => out.splice(0, 1 + n).map((leased) => s.succeed(leased, { [n]: "ż".repeat(n * 9) })),
  loop: (s, _n, out) => out.splice(-1).map((leased) => s.succeed(leased, { _next_step: "0" })),
  stumble: (s, _n, out) => out.splice(-1).map((leased) => s.stumble(leased)),
  fail: (s, _n, out) => out.splice(-1).map((leased) => s.fail(leased)),
  release: (s, n, out) => out.splice(-1).map((leased) => s.report(leased, { kind: "release", afterMs: n })),
  pass: (s, n) => s.pass(n * 8000),
  signal: (s, n) => s.signal("go", { note: "x".repeat(n * 30) }),
  create: (s) => s.owed.effects.includes("children") && s.createChildren(),
  retry: (s) => s.status === "FAILED" && s.retry(),
  look: (s) => s.look(),
  answer: (s, n) =>
    s.send({
      kind: "answerGate",
      answer: n ? GateAnswer.APPROVE : GateAnswer.REJECT,
      step: "",
      visitId: s.wait?.visitId ?? "",
      data: "{}",
      answerId: "",
    }),
  pause: (s, n) => s.send({ kind: "pause", paused: n === 0 }),
  cancel: (s, n) => n === 0 && s.cancel(),
};
const REFUSABLE = ["signal", "retry", "answer", "pause", "cancel"];
const move = fc.tuple(
  fc.constantFrom(...Object.keys(MOVES), "lease", "lease", "succeed", "succeed"),
  fc.nat(5),
);

test("no commands make a run overspend, lose an item, or stall", () => {
  const endings = new Set<string | undefined>();
  const steps = fc.array(fc.tuple(step, extras), { minLength: 1, maxLength: 4 });
  const moves = fc.array(move, { minLength: 20, maxLength: 40 });
  fc.assert(
    fc.property(
      steps,
      loop,
      settings,
      budget,
      fc.nat(5),
      moves,
      (kinds, last, fields, limits, count, script) => {
        const s = scenario(
          { ...fields, steps: [...kinds.map(([kind, more]) => ({ ...kind, ...more, name: "" })), ...last] },
          { items: range(count) },
          { limits },
        );
        const out: LeasedTask[] = [];
        const lost = new Set<number>();
        for (const [name, n] of script) {
          try {
            MOVES[name]!(s, n, out);
          } catch (error) {
            if (!(error instanceof Refusal && REFUSABLE.includes(name))) throw error;
          }
          const { state, end } = s.run;
          const { work } = s.run.progress;
          const { costUnits, transitions, startedRuns } = s.run.usage;
          const inFlight = s.run.attempts.loads.reduce((sum, { tasks }) => sum + tasks, 0);
          expect(inFlight).toBe((work?.leases.size ?? 0) + s.run.attempts.expiries.size);
          // An attempt whose lease was lost holds no reservation, and may still succeed.
          const unreserved = s.events.reduce(
            (sum, event) => sum + (event.type === "lateResult" && lost.has(event.lease) ? event.cost : 0),
            0,
          );
          for (const [sequence, { lease, result }] of s.run.attempts.past.entries())
            if (!lease && !result) lost.add(sequence);
          expect(costUnits + reservedCost(s.run) - unreserved).toBeLessThanOrEqual(
            limits.maxCostUnits ?? Infinity,
          );
          expect(transitions).toBeLessThanOrEqual(limits.maxTransitions ?? Infinity);
          expect(startedRuns).toBeLessThanOrEqual(limits.maxStartedWorkflows ?? Infinity);
          expect(state.bytes).toBeLessThanOrEqual(limits.maxStateBytes ?? Infinity);
          if (work) {
            const { leases, retries, failures, succeeded, held, late, fresh } = work;
            expect(leases.size + retries.size + failures.size + late.size + succeeded + (held ? 1 : 0)).toBe(
              fresh,
            );
          }
          const { offers, wakeAtMs, effects } = s.owed;
          const [children, look] = [effects.includes("children"), effects.includes("look")];
          expect(
            Boolean(end ?? offers[0] ?? wakeAtMs) ||
              children ||
              look ||
              ["WAITING_FOR_SIGNAL", "PAUSED"].includes(s.status),
          ).toBe(true);
          endings.add(s.breach?.limitName ?? s.status);
        }
        const widest = Math.max(0, ...out.filter(({ plan }) => plan.itemsKey).map(() => count));
        expect(widest).toBeLessThanOrEqual(limits.maxForEachItems ?? Infinity);
      },
    ),
    SEEDED,
  );
  for (const ending of [
    "COMPLETED",
    "PAUSED",
    "COMPENSATING",
    "CANCELLED",
    "max_transitions",
    "max_for_each_items",
    "max_state_bytes",
    "max_cost_units",
    "max_started_workflows",
  ]) {
    expect(endings).toContain(ending);
  }
});

test("a for-each's running count of bytes ends at the size of its real result", () => {
  const outcomes = fc.array(fc.tuple(fc.nat(3), fc.string({ unit: "binary", maxLength: 8 }), fc.nat()), {
    minLength: 2,
    maxLength: 13,
  });
  fc.assert(
    fc.property(mode, fc.boolean(), outcomes, (fields, discard_outputs, items) => {
      const play = (maxStateBytes?: number) => {
        const s = scenario(
          [forEach({ ...fields, discard_outputs })],
          { items: range(items.length), out: "old" },
          { limits: { maxStateBytes } },
        );
        for (const leased of s.lease().sort((a, b) => items[a.item]![2] - items[b.item]![2])) {
          const [luck, text] = items[leased.item]!;
          if (luck === 0) s.fail(leased, text);
          else s.succeed(leased, { text });
        }
        return s;
      };
      const free = play();
      const { work } = free.run.progress;
      if (work) {
        const entries = (list: string[]) => Buffer.byteLength(list.join());
        const kept = entries(work.results.valuesArray()) + entries([work.winner ?? "null"]) - "null".length;
        expect(work.entryBytes).toBe(kept + entries(work.failures.valuesArray()));
        expect(free.retry().run.progress.work?.entryBytes).toBe(kept);
        return;
      }
      const { bytes, json } = free.run.state;
      expect(play(bytes).run.state.json).toBe(json);
      const tight = play(bytes - 1);
      expect(tight.breach?.limitName).toBe("max_state_bytes");
      expect(tight.breach?.needed).toBe(bytes);
    }),
    { ...SEEDED, numRuns: 60 },
  );
});

test("a for-each too large for one node of its trees keeps every earlier run intact", () => {
  const s = scenario([forEach()], { items: range(100) });
  const shuffled = (leases: LeasedTask[]) =>
    leases.sort((a, b) => ((a.item * 37) % 100) - ((b.item * 37) % 100));
  for (const leased of shuffled(s.lease())) s.stumble(leased);
  for (const leased of shuffled(s.pass(1000).lease())) s.succeed(leased);
  expect(s.state.out).toMatchObject({ results: range(100).map((index) => ({ index })) });
});
