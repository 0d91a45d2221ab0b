import { existsSync } from "node:fs";
import { join } from "node:path";
import { BENCH } from "../paths.js";
import { startWeir } from "../servers/weir.js";
import type { System } from "./systems.js";

const program = join(BENCH, "go/dist/bench");

const system: System = {
  name: "weir-go",
  title: "Weir (Go)",
  start: startWeir,
  client: [program, "client"],
  worker: [program, "worker"],
};

/** A column only once `go -C bench/go build -o dist/bench .` has run, so that the others need no Go. */
export const GO = existsSync(program) ? [system] : [];
