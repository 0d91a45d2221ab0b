import { existsSync } from "node:fs";
import { join } from "node:path";
import { BENCH, ROOT } from "../paths.js";
import { startWeir } from "../servers/weir.js";
import type { System } from "./systems.js";

const python = join(ROOT, "sdk-python/dist/venv/bin/python");

const system: System = {
  name: "weir-python",
  title: "Weir (Python)",
  start: startWeir,
  client: [python, "-B", join(BENCH, "python/client.py")],
  worker: [python, "-B", join(BENCH, "python/worker.py")],
};

/** A column only once `python3 sdk-python/tools/make_venv.py` has run, so that the others need no Python. */
export const PYTHON = existsSync(python) ? [system] : [];
