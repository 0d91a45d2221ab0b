import { spawn } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { afterFile } from "./clean-up.js";

export const ROOT = join(__dirname, "..", "..");

export const MEASURED = {
  NODE_OPTIONS: `--expose-gc --require ${JSON.stringify(join(__dirname, "heap-probe.js"))}`,
};

export type Env = Record<string, string | undefined>;
export type LogLine = Record<string, unknown>;

/** The built `weir` command, running. It is stopped when the test file ends. */
export class WeirProcess {
  /** Both stdout and stderr, so far. */
  output = "";
  readonly log: LogLine[] = [];
  /** The exit code, or null after a signal that it did not handle. */
  readonly exited: Promise<number | null>;
  private measurements = 0;
  private readonly child;
  private readonly lines;

  constructor(args: string[], env: Env = {}) {
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("WEIR_"));
    this.child = spawn(process.execPath, [join(ROOT, "service/dist/cli/main.js"), ...args], {
      env: { ...Object.fromEntries(inherited), WEIR_GRPC_PORT: "0", WEIR_HTTP_PORT: "0", ...env },
      stdio: ["ignore", "pipe", "pipe"],
    });
    this.child.stderr.setEncoding("utf8").on("data", (text: string) => (this.output += text));
    this.lines = createInterface(this.child.stdout).on("line", (line) => {
      this.output += `${line}\n`;
      if (line.startsWith("{")) this.log.push(JSON.parse(line) as LogLine);
    });
    this.exited = new Promise((resolve) => this.child.once("close", resolve));
    afterFile(() => this.stop());
  }

  /** The first log line with this message. Rejects if the process ends without one. */
  logged(message: string) {
    return new Promise<LogLine>((resolve, reject) => {
      const look = () => {
        const line = this.log.find(({ msg }) => msg === message);
        if (!line) return;
        this.lines.off("line", look);
        resolve(line);
      };
      this.lines.on("line", look);
      look();
      void this.exited.then(() => reject(new Error(`weir ended before "${message}":\n${this.output}`)));
    });
  }

  /** The memory that is in use, in MiB. The process must have been started with `MEASURED` in its environment. */
  async liveMib() {
    const answer = this.logged(`memory ${++this.measurements}`);
    this.child.kill("SIGUSR2");
    return ((await answer).bytes as number) / 2 ** 20;
  }

  stop(signal: NodeJS.Signals = "SIGTERM") {
    this.child.kill(signal);
    return this.exited;
  }
}
