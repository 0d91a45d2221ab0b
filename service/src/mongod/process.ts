import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, open, readFile, rm } from "node:fs/promises";
import { createServer, type AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

const LOOPBACK = "127.0.0.1";
const EXIT_PORT_IN_USE = 48;
const PORT_ATTEMPTS = 5;
const STOP_GRACE_MS = 30_000;

/** A mongod or mongos that accepts connections on loopback. */
export interface MongoProcess {
  readonly port: number;
  /** The address and port, as a replica set or a URI names them. */
  readonly host: string;
  readonly pid: number;
  readonly logPath: string;
  /** Resolves when the process has ended, for whatever reason. */
  readonly exited: Promise<void>;
  /** Asks it to shut down, kills it if it does not, and waits until it has gone. */
  stop(): Promise<void>;
}

export interface ProcessOptions {
  binary: string;
  args: string[];
  logPath: string;
  /** A free one if unset. */
  port?: number;
}

/** The process ended before it accepted connections. */
export class StartError extends Error {
  constructor(
    { binary, logPath }: ProcessOptions,
    readonly exitCode: number | null,
    readonly log: string,
  ) {
    const lines = log.trim().split("\n");
    const reason = lines.find((line) => /"s":"[EF]"/.test(line)) ?? lines[0];
    super(`${binary} did not start (exit code ${exitCode}; its log is ${logPath}): ${reason}`);
  }
}

/** Starts a mongod that keeps its data and its log in the folder. It is standalone unless `args` say otherwise. */
export async function startMongod(
  binary: string,
  folder: string,
  args: string[] = [],
  port?: number,
): Promise<MongoProcess> {
  await mkdir(dbPath(folder), { recursive: true });
  const logPath = join(folder, "mongod.log");
  return startProcess({ binary, port, logPath, args: ["--dbpath", dbPath(folder), ...args] });
}

export function dbPath(folder: string): string {
  return join(folder, "db");
}

export async function startProcess(options: ProcessOptions): Promise<MongoProcess> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await startOn(options.port ?? (await freePort()), options);
    } catch (error) {
      // Another process can take a free port before mongod binds it.
      const lostPort = error instanceof StartError && error.exitCode === EXIT_PORT_IN_USE;
      if (!lostPort || options.port !== undefined || attempt === PORT_ATTEMPTS) throw error;
    }
  }
}

async function startOn(port: number, options: ProcessOptions): Promise<MongoProcess> {
  const { binary, logPath } = options;
  const args = ["--bind_ip", LOOPBACK, "--port", String(port), "--quiet", ...options.args];
  if (process.platform !== "win32") args.push("--nounixsocket");

  // A new file, so that a mongod left behind by an earlier start does not write into it.
  await mkdir(dirname(logPath), { recursive: true });
  await rm(logPath, { force: true });
  const logFile = await open(logPath, "a");
  // Detached, or Ctrl-C would stop the database while the service still has commits to finish.
  const child = spawn(binary, args, { detached: true, stdio: ["ignore", logFile.fd, logFile.fd] });
  const terminate = (): void => void child.kill("SIGTERM");
  const exited = new Promise<void>((resolve) => child.once("close", () => resolve()));
  process.once("exit", terminate);
  void exited.then(() => process.off("exit", terminate));
  await once(child, "spawn").finally(() => logFile.close());

  for (;;) {
    const ended = child.exitCode !== null || child.signalCode !== null;
    const log = await readFile(logPath, "utf8");
    if (ended) throw new StartError(options, child.exitCode, log);
    if (log.includes("Waiting for connections")) break;
    await sleep(25);
  }

  async function stop(): Promise<void> {
    terminate();
    const timer = setTimeout(() => child.kill("SIGKILL"), STOP_GRACE_MS);
    await exited;
    clearTimeout(timer);
  }
  return { port, host: `${LOOPBACK}:${port}`, pid: child.pid as number, logPath, exited, stop };
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, LOOPBACK);
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  await once(server.close(), "close");
  return port;
}
