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
  "marks-not-written": { file: "runtime/journal.js", find: /markMs: [^,]+,/, put: "" },
  "resend-assumes-loss": { file: "runtime/journal.js", find: /\(tries === 0\)/, put: "(true)" },
  "resend-assumes-win": { file: "runtime/journal.js", find: /winner\.writer === [^;]+/, put: "true" },
  "edges-after-read": {
    file: "runtime/waits.js",
    find: /await (io\.addWait\.add\([^]+?\);)([^]+?)(const sightings)/,
    put: "var addLater = () => $1 $2 await addLater?.(); $3",
  },
  "no-freshness-check": { file: "runtime/runs.js", find: /let current = false/, put: "let current = !!head" },
  "answer-before-commit": {
    file: "runtime/journal.js",
    find: /\(await (this\.win\(commit, insert, run\))\)/,
    put: "(base ? await $1 : $1)",
  },
  "cost-not-reserved": { file: "engine/cost.js", find: /needed \+ reservedCost\(run\)/, put: "needed" },
  "offer-outlives-lease": {
    file: "engine/commands/lease.js",
    find: /else if \(!/,
    put: "else if (false && !",
  },
  "revoked-holds-nothing": { file: "engine/apply-work.js", find: /lease\.item, \{ endsByMs \}/, put: "lease.item" },
  "late-costs-dropped": { file: "runtime/workers.js", find: /\{ \.\.\.command, applied \}/, put: "command" },
  "late-success-is-free": {
    file: "engine/commands/report.js",
    find: /\(past\.price, reported\)/,
    put: "({ cost: 0 }, reported)",
  },
  "doubts-not-undone": { file: "engine/apply-work.js", find: /if \(interrupted \?\? doubtful\)/, put: "if (false)" },
  "finished-items-not-undone": { file: "engine/decision.js", find: /if \(undoes\)/, put: "if (false)" },
  "child-ids-not-derived": {
    file: "runtime/children.js",
    find: /create\(\{ id, (plan, origin, input \})/,
    put: "create({ id: this.context.host.randomHex(40), $1",
  },
  "signal-ids-forgotten": {
    file: "engine/commands/signal.js",
    find: /decision\.run\.signalIds\.has\(signalId\)/,
    put: "false",
  },
  "answers-pass-any-visit": {
    file: "engine/commands/answer-gate.js",
    find: /if \(doubt\)/,
    put: "if (false)",
  },
  "any-lease-may-report": { file: "engine/work.js", find: /lease\?\.sequence === sequence/, put: "lease" },
  "heartbeats-ignored": { file: "runtime/workers.js", find: /beat\?\.untilMs \?\? 0/, put: "0" },
  "lanes-not-announced": {
    file: "runtime/runtime.js",
    find: /this\.matcher\.listed\(notice\.lane, notice\)/,
    put: "",
  },
  "ledger-ignores-held": {
    file: "engine/permits/granting.js",
    find: /const used = [^;]+/,
    put: "const used = spent",
  },
  "deadlocks-not-sought": { file: "runtime/deadlocks.js", find: /!upstream\.has\(run\.id\)/, put: "true" },
  "snapshot-loses-cost": {
    file: "engine/snapshot.js",
    find: /plan: undefined/,
    put: "$&, costUnits: 0",
  },
};

const ROOT = join(__dirname, "..", "..");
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
