import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface, type Interface } from "node:readline";
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";

const START_LIMIT_MS = 90_000;
const OUTPUT_KEPT_CHARS = 3000;

export type Command = [program: string, ...args: string[]];

export interface ChildOptions {
  env?: Record<string, string>;
  cwd?: string;
  uid?: number;
  gid?: number;
  /** What ends it at once, with any processes of its own. */
  killSignal?: NodeJS.Signals;
}

export function node(script: string, ...args: string[]): Command {
  return [process.execPath, script, ...args];
}

/** A process of the benchmark. It inherits no settings, so every system has its defaults. */
export class Child {
  readonly pid: number;
  readonly profiled: boolean;
  /** Rejects when the process ends, with the last of its output. */
  readonly ended: Promise<never>;
  readonly #process: ChildProcess;
  readonly #lines: Interface;
  readonly #killSignal: NodeJS.Signals;

  constructor([program, ...args]: Command, { killSignal, ...options }: ChildOptions, profile: boolean) {
    this.profiled = profile && program === process.execPath;
    this.#killSignal = killSignal ?? "SIGKILL";
    const preload = this.profiled ? ["--require", require.resolve("./profiler.js")] : [];
    this.#process = spawn(program, [...preload, ...args], {
      ...options,
      env: { PATH: process.env.PATH, ...options.env, BENCH_PROFILED: this.profiled ? "1" : undefined },
      stdio: ["pipe", "pipe", "pipe", this.profiled ? "ipc" : "ignore"],
    });
    this.pid = this.#process.pid as number;
    let output = "";
    const keep = (text: string): void => void (output = (output + text).slice(-OUTPUT_KEPT_CHARS));
    this.#process.stderr?.setEncoding("utf8").on("data", keep);
    this.#process.stdin?.on("error", (error) => keep(error.message));
    this.#lines = createInterface(this.#process.stdout as Readable).on("line", (line) => keep(`${line}\n`));
    this.ended = once(this.#process, "close").then(([code, signal]) => {
      throw new Error(`${program} ${args[0] ?? ""} ended with ${code ?? signal}:\n${output}`);
    });
    this.ended.catch(() => undefined);
  }

  /** The next line of stdout that matches. */
  line(pattern: RegExp): Promise<string> {
    const matched = new Promise<string>((resolve) => {
      const look = (line: string): void => {
        if (!pattern.test(line)) return;
        this.#lines.off("line", look);
        resolve(line);
      };
      this.#lines.on("line", look);
    });
    return Promise.race([matched, this.ended]);
  }

  async ask<Answer>(request: object): Promise<Answer> {
    this.#process.stdin?.write(`${JSON.stringify(request)}\n`);
    return JSON.parse(await this.line(/^\{"count":/)) as Answer;
  }

  /** Repeats a check until it no longer throws. */
  async until(check: () => Promise<unknown>): Promise<void> {
    const deadlineMs = Date.now() + START_LIMIT_MS;
    for (;;) {
      try {
        return void (await check());
      } catch (error) {
        if (Date.now() > deadlineMs) throw error;
      }
      await Promise.race([sleep(100), this.ended]);
    }
  }

  async profile(path: string | null): Promise<void> {
    this.#process.send({ path });
    await Promise.race([once(this.#process, "message"), this.ended]);
  }

  /** Its store is thrown away, so nothing is gained by an orderly shutdown. */
  async kill(): Promise<void> {
    this.#process.kill(this.#killSignal);
    await this.ended.catch(() => undefined);
  }
}
