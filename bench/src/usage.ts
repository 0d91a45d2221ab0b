import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";

/** Linux reports times to user space in hundredths of a second, whatever the kernel's own tick. */
const TICK_MS = 10;

function statOf(pid: string): { pid: number; parent: number; cpuMs: number }[] {
  let text: string;
  try {
    text = readFileSync(`/proc/${pid}/stat`, "utf8");
  } catch {
    // It ended after it was listed.
    return [];
  }
  // The fields follow the program's name, which may hold spaces.
  const fields = text.slice(text.lastIndexOf(")") + 2).split(" ");
  const ticks = fields.slice(11, 15).reduce((sum, field) => sum + Number(field), 0);
  return [{ pid: Number(pid), parent: Number(fields[1]), cpuMs: ticks * TICK_MS }];
}

/** The user and system time of these processes so far. */
export function cpuMsOf(pids: number[], withChildren: boolean): number {
  const all = readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .flatMap(statOf);
  return all
    .filter(({ pid, parent }) => pids.includes(pid) || (withChildren && pids.includes(parent)))
    .reduce((sum, { cpuMs }) => sum + cpuMs, 0);
}

/** Resident memory: now, or at its highest. */
export function memoryMib(pid: number, field: "VmRSS" | "VmHWM"): number {
  const status = readFileSync(`/proc/${pid}/status`, "utf8");
  return Number(new RegExp(`^${field}:\\s+(\\d+)`, "m").exec(status)?.[1]) / 1024;
}

export function folderBytes(folder: string): number {
  return readdirSync(folder, { recursive: true, encoding: "utf8" })
    .map((name) => statSync(join(folder, name), { throwIfNoEntry: false }))
    .reduce((sum, stats) => sum + (stats?.isFile() ? stats.size : 0), 0);
}
