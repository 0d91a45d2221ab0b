import { join } from "node:path";
import { type Command, node } from "../child.js";
import { BENCH, type Tool } from "../paths.js";
import { startPostgres } from "../servers/postgres.js";
import { startRestate } from "../servers/restate.js";
import type { Server } from "../servers/server.js";
import { startTemporal } from "../servers/temporal.js";
import { startWeir } from "../servers/weir.js";
import type { Stage } from "../stage.js";
import { GO } from "./go.js";
import { PYTHON } from "./python.js";
import { WORKLOADS } from "./workloads.js";

/** A column of the results: a server, with a client and a worker in some language. */
export interface System {
  name: string;
  title: string;
  start(stage: Stage): Promise<Server>;
  client: Command;
  worker: Command;
  /** Not Weir: it needs the packages of this folder, and has no targets and no profiles. */
  peer?: true;
  /** It runs only when it is named. */
  extra?: true;
  tool?: Tool;
  maxRounds?: number;
  skips?: string[];
  /** It has this many times a workload's runs in flight. */
  load?: number;
}

function programs(folder: string): Pick<System, "client" | "worker"> {
  return { client: node(join(BENCH, folder, "client.js")), worker: node(join(BENCH, folder, "worker.js")) };
}

function weirWith(name: string, title: string, settings: Record<string, string>, replicas = 1): System {
  return {
    name,
    title,
    start: (stage) => startWeir(stage, replicas, settings),
    ...programs("dist/weir"),
    extra: true,
    skips: replicas > 1 ? ["stubs"] : [],
  };
}

const REALISTIC = WORKLOADS.filter(({ job }) => job.kind === "work").map(({ name }) => name);

export const BASELINE = "restate";

export const SYSTEMS: System[] = [
  { name: "weir", title: "Weir", start: startWeir, ...programs("dist/weir") },
  weirWith("weir-bare", "Weir, metrics off", { WEIR_METRICS: "off" }),
  weirWith("weir-auth", "Weir, metrics and authentication on", { WEIR_AUTH: "on" }),
  weirWith("weir-2", "Weir, 2 replicas", {}, 2),
  weirWith("weir-4", "Weir, 4 replicas", {}, 4),
  { ...weirWith("weir-2-full", "Weir, 2 replicas, twice the load", {}, 2), load: 2 },
  { ...weirWith("weir-4-full", "Weir, 4 replicas, four times the load", {}, 4), load: 4 },
  ...PYTHON,
  ...GO,
  { name: "restate", title: "Restate", start: startRestate, ...programs("peers/dist/restate"), peer: true },
  {
    name: "dbos",
    title: "DBOS",
    start: startPostgres,
    ...programs("peers/dist/dbos"),
    peer: true,
    tool: "postgres",
    maxRounds: 1,
    skips: REALISTIC,
  },
  {
    name: "temporal",
    title: "Temporal (dev server)",
    start: startTemporal,
    ...programs("peers/dist/temporal"),
    peer: true,
    tool: "temporal",
    maxRounds: 1,
    skips: ["steps10", "children1000", ...REALISTIC],
  },
];
