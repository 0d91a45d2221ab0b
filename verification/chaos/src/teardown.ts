import { mkdtempSync, rmSync } from "node:fs";
import { constants, tmpdir } from "node:os";
import { join } from "node:path";

const running = new Set<number>();
const folders = new Set<string>();

// SIGKILL, because a frozen process would not act on anything else.
process.once("exit", () => {
  for (const pid of running) signalIfAlive(pid, "SIGKILL");
  for (const folder of folders) rmSync(folder, { recursive: true, force: true, maxRetries: 10 });
});
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) {
  process.on(signal, () => process.exit(128 + constants.signals[signal]));
}

export interface Child {
  readonly pid: number;
  readonly exited: Promise<unknown>;
}

/** The child does not outlive this process. */
export function adopt<Started extends Child>(child: Started): Started {
  running.add(child.pid);
  void child.exited.then(() => running.delete(child.pid));
  return child;
}

/** Does nothing to a child that has ended, whose id may be another's by now. */
export function send({ pid }: Child, signal: NodeJS.Signals): void {
  if (running.has(pid)) signalIfAlive(pid, signal);
}

function signalIfAlive(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ESRCH") throw error;
  }
}

export function scratchFolder(prefix: string): string {
  const folder = mkdtempSync(join(tmpdir(), prefix));
  folders.add(folder);
  return folder;
}

export function keepFolder(folder: string): void {
  folders.delete(folder);
}

/** Runs a program's main function, and exits with the code that it returns. */
export function runProgram(main: () => Promise<number>): void {
  main().then(process.exit, (error: unknown) => {
    console.error(error);
    process.exit(2);
  });
}
