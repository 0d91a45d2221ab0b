import { resolve } from "node:path";
import { parseArgs } from "node:util";
import { SYSTEMS, type System } from "./compare/systems.js";
import { WORKLOADS, type Workload } from "./compare/workloads.js";
import { ITEMS, type Item } from "./scale/items.js";

const names = (table: readonly { name: string }[]): string => table.map(({ name }) => name).join(",");

export const USAGE = `npm run bench -- [flags]          Weir against its peers
  --systems LIST     ${names(SYSTEMS)}
  --workloads LIST   ${names(WORKLOADS)}
  --rounds N         3; the slow peers run one
  --seconds N        4, for each workload
  --warmup N         8 seconds before the first workload, and an eighth of that before each other

npm run bench -- scale [flags]    Weir at a size and at ten times it
  --items LIST       ${names(ITEMS)}
  --shrink N         1; divides every size
  --settle N         10 seconds of rest before a backlog is drained or idleness is measured

Both:
  --json FILE        write every measurement there
  --profile FOLDER   write V8 CPU profiles of Weir's processes there`;

export interface Options {
  command: "compare" | "scale" | "help";
  systems: System[];
  workloads: Workload[];
  rounds: number;
  seconds: number;
  warmupSeconds: number;
  items: Item[];
  shrink: number;
  settleSeconds: number;
  jsonPath: string | undefined;
  profileFolder: string | undefined;
}

export function parseOptions(args: string[]): Options {
  const { values, positionals } = parseArgs({
    args,
    allowPositionals: true,
    options: {
      systems: { type: "string" },
      workloads: { type: "string" },
      rounds: { type: "string", default: "3" },
      seconds: { type: "string", default: "4" },
      warmup: { type: "string", default: "8" },
      items: { type: "string" },
      shrink: { type: "string", default: "1" },
      settle: { type: "string", default: "10" },
      json: { type: "string" },
      profile: { type: "string" },
      help: { type: "boolean", short: "h" },
    },
  });
  const command = positionals.join(" ");
  if (command && command !== "scale") throw new Error(`Unknown command "${command}". See --help.`);
  return {
    command: values.help ? "help" : command ? "scale" : "compare",
    systems: pick("systems", SYSTEMS, values.systems ?? names(SYSTEMS.filter(({ extra }) => !extra))),
    workloads: pick(
      "workloads",
      WORKLOADS,
      values.workloads ?? names(WORKLOADS.filter(({ extra }) => !extra)),
    ),
    rounds: Math.ceil(positive("rounds", values.rounds)),
    seconds: positive("seconds", values.seconds),
    warmupSeconds: positive("warmup", values.warmup),
    items: pick("items", ITEMS, values.items),
    shrink: positive("shrink", values.shrink),
    settleSeconds: positive("settle", values.settle),
    jsonPath: values.json && resolve(values.json),
    profileFolder: values.profile && resolve(values.profile),
  };
}

function pick<Row extends { name: string }>(flag: string, table: Row[], list: string | undefined): Row[] {
  if (list === undefined) return table;
  return [...new Set(list.split(","))].map((name) => {
    const row = table.find((candidate) => candidate.name === name);
    if (!row) throw new Error(`--${flag} takes any of ${names(table)}, not "${name}".`);
    return row;
  });
}

function positive(flag: string, text: string): number {
  const value = Number(text);
  if (!Number.isFinite(value) || value <= 0) throw new Error(`--${flag} must be above 0, not "${text}".`);
  return value;
}
