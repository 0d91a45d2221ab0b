import { join } from "node:path";
import { addHook } from "pirates";
import type { simulate } from "./simulate.js";

interface Plant {
  /** Of the built service. */
  readonly file: string;
  readonly find: RegExp;
  readonly put: string;
}

/** Bugs to put into the service, to show that the simulation would find them. */
export const PLANTS: Record<string, Plant> = {
  "reminders-not-written": { file: "runtime/commit/appender.js", find: /reminderMs: [^,]+,/, put: "" },
  "no-reminder-before-a-lease": {
    file: "runtime/recovery/policy.js",
    find: /function needsReminder\(.*\{/,
    put: "$& return false;",
  },
  "resend-assumes-loss": { file: "runtime/commit/appender.js", find: /\(tries === 0\)/, put: "(true)" },
  "resend-assumes-win": { file: "runtime/commit/appender.js", find: /winner\.writer === [^;]+/, put: "true" },
  "edges-after-read": {
    file: "runtime/effects/waits.js",
    find: /await (io\.addWait\.add\([^]+?\);)([^]+?)(const sightings)/,
    put: "var addLater = () => $1 $2 await addLater?.(); $3",
  },
  "no-freshness-check": {
    file: "runtime/commit/turns.js",
    find: /let current = false/,
    put: "let current = !!revision",
  },
  "answer-before-commit": {
    file: "runtime/commit/appender.js",
    find: /\(await (this\.win\(commit, insert, entity\))\)/,
    put: "(base ? await $1 : $1)",
  },
  "cost-not-reserved": { file: "engine/model/cost.js", find: /needed \+ reservedCost\(run\)/, put: "needed" },
  "offer-outlives-lease": {
    file: "engine/commands/lease.js",
    find: /else if \(!/,
    put: "else if (false && !",
  },
  "revoked-holds-nothing": {
    file: "engine/model/progress/leases.js",
    find: /lease\.item, \{ endsByMs \}/,
    put: "lease.item",
  },
  "late-costs-dropped": {
    file: "runtime/matching/workers.js",
    find: /\{ \.\.\.command, applied \}/,
    put: "command",
  },
  "late-success-is-free": {
    file: "engine/commands/report.js",
    find: /\(past\.price, reported\)/,
    put: "({ cost: 0 }, reported)",
  },
  "doubts-not-undone": {
    file: "engine/model/progress/work-events.js",
    find: /if \(interrupted \?\? doubtful\)/,
    put: "if (false)",
  },
  "finished-items-not-undone": { file: "engine/model/decision.js", find: /if \(undoes\)/, put: "if (false)" },
  "child-ids-not-derived": {
    file: "runtime/effects/children.js",
    find: /create\(\{ id, (plan, origin, input \})/,
    put: "create({ id: this.context.host.randomHex(40), $1",
  },
  "signal-ids-forgotten": {
    file: "engine/commands/signal.js",
    find: /decision\.run\.inbox\.callIds\.has\(signalId\)/,
    put: "false",
  },
  "answers-pass-any-visit": {
    file: "engine/commands/answer-gate.js",
    find: /if \(doubt\)/,
    put: "if (false)",
  },
  "any-lease-may-report": {
    file: "engine/model/progress/work.js",
    find: /lease\?\.sequence === sequence/,
    put: "lease",
  },
  "heartbeats-ignored": { file: "runtime/matching/workers.js", find: /beat\?\.untilMs \?\? 0/, put: "0" },
  "lanes-not-announced": {
    file: "runtime/runtime.js",
    find: /this\.matcher\.listed\(notice\.lane, notice\)/,
    put: "",
  },
  "readers-not-told": {
    file: "runtime/commit/notices.js",
    find: /this\.unshared\.set\(runId, false\)/,
    put: "",
  },
  "ledger-ignores-held": {
    file: "engine/ledger/granting.js",
    find: /const used = [^;]+/,
    put: "const used = spent",
  },
  "deadlocks-not-sought": {
    file: "runtime/effects/deadlocks.js",
    find: /!upstream\.has\(run\.id\)/,
    put: "true",
  },
  "lost-steps-are-free": {
    file: "engine/commands/settle-steps.js",
    find: /lost && reserved > 0/,
    put: "false",
  },
  "steps-not-reserved": {
    file: "engine/handlers/serve.js",
    find: /Math\.floor\(left \/ cost\)/,
    put: "Infinity",
  },
  "steps-not-replayed": { file: "engine/commands/lease.js", find: /hasStoredSteps: /, put: "$& false && " },
  "chunks-not-retracted": { file: "engine/commands/lease.js", find: /parts\.size > 0/, put: "false" },
  "replays-write-again": { file: "engine/commands/call-step.js", find: /outer\.awaited/, put: '""' },
  "suspended-past-the-wait": { file: "engine/commands/report.js", find: /keys\.every\(/, put: "true || $&" },
  "snapshot-loses-cost": {
    file: "engine/snapshot.js",
    find: /plan: undefined/,
    put: "$&, usage: { ...entity.usage, costUnits: 0 }",
  },
};

const ROOT = join(__dirname, "../../..");
const SERVICE = join(ROOT, "service", "dist");

/** Loads a fresh copy of the simulation and the service, with the named bug in it. No file is changed. */
export function loadSimulation(name?: string): typeof simulate {
  const plant = name === undefined ? undefined : PLANTS[name];
  for (const path of Object.keys(require.cache))
    if (path.startsWith(SERVICE) || path.startsWith(__dirname)) Reflect.deleteProperty(require.cache, path);
  let planted = false;
  const unhook = addHook((code, path) => {
    if (!plant || path !== join(SERVICE, plant.file)) return code;
    planted = plant.find.test(code);
    return code.replace(plant.find, plant.put);
  });
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- an import would load it before the hook
  const loaded = require("./simulate.js") as { simulate: typeof simulate };
  unhook();
  if (name !== undefined && !planted)
    throw new Error(`"${name}" no longer fits the service's code: update it in plants.ts`);
  return loaded.simulate;
}
