import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Child, type ChildOptions, type Command } from "./child.js";
import { profile } from "./profiler.js";
import { cpuMsOf } from "./usage.js";

export const ROLES = ["client", "worker", "server", "database"] as const;
export type Role = (typeof ROLES)[number];
export type CpuMs = Partial<Record<Role, number>>;

interface Member {
  role: Role;
  pid: number;
  ended?: Promise<never>;
  profile?: (path: string | null) => Promise<void>;
  kill?: () => Promise<void>;
}

/** The processes and the fresh store of one start of one system. */
export class Stage {
  readonly folder = mkdtempSync(join(tmpdir(), "weir-bench-"));
  readonly #members: Member[] = [];
  readonly #profileFolder: string | undefined;

  private constructor(profileFolder: string | undefined) {
    this.#profileFolder = profileFolder;
    if (profileFolder) mkdirSync(profileFolder, { recursive: true });
  }

  /** Leaves no process and no file behind, however the work ends. */
  static async with<T>(profileFolder: string | undefined, work: (stage: Stage) => Promise<T>): Promise<T> {
    const stage = new Stage(profileFolder);
    const kill = (): Promise<unknown> => Promise.all(stage.#members.map(async (member) => member.kill?.()));
    const remove = (): void => rmSync(stage.folder, { recursive: true, force: true, maxRetries: 5 });
    const abandon = (): void => {
      void kill();
      remove();
    };
    process.once("exit", abandon);
    try {
      return await work(stage);
    } finally {
      await kill();
      remove();
      process.off("exit", abandon);
    }
  }

  spawn(role: Role, command: Command, options: ChildOptions = {}): Child {
    const child = new Child(command, { cwd: this.folder, ...options }, this.#profileFolder !== undefined);
    const profile = child.profiled ? child.profile.bind(child) : undefined;
    this.add({ role, pid: child.pid, ended: child.ended, profile, kill: () => child.kill() });
    return child;
  }

  /** Starts a client or a worker, and waits until it says that it is ready. */
  async start(role: Role, command: Command, env: Record<string, string>): Promise<Child> {
    const child = this.spawn(role, command, { env });
    await this.within(90_000, child.line(/^ready$/));
    return child;
  }

  add(member: Member): void {
    this.#members.push(member);
  }

  addSelf(role: Role): void {
    this.add({ role, pid: process.pid, profile: this.#profileFolder ? profile : undefined });
  }

  pids(role: Role): number[] {
    return this.#members.filter((member) => member.role === role).map(({ pid }) => pid);
  }

  /** Fails if a process ends or the time is up, since clients would retry for much longer. */
  within<T>(limitMs: number, work: Promise<T>): Promise<T> {
    let timer: NodeJS.Timeout;
    const late = new Promise<never>((_, reject) => {
      timer = setTimeout(() => reject(new Error(`No result within ${limitMs / 1000} s.`)), limitMs);
    });
    const ends = this.#members.flatMap(({ ended }) => ended ?? []);
    return Promise.race([work, late, ...ends]).finally(() => clearTimeout(timer));
  }

  /** Counts each role's CPU time during the work, and profiles it under this name if that was asked for. */
  async observe<T>(name: string, work: () => Promise<T>): Promise<{ result: T; cpuMs: CpuMs }> {
    await Promise.all(this.#members.map(async (member) => member.profile?.(null)));
    const roles = ROLES.filter((role) => this.pids(role).length > 0);
    // PostgreSQL has a process for each connection.
    const read = (): number[] => roles.map((role) => cpuMsOf(this.pids(role), role === "database"));
    const before = read();
    const result = await work();
    const spent = read().map((cpuMs, at) => [roles[at], cpuMs - (before[at] ?? 0)]);
    for (const { role, pid, profile } of this.#members) {
      const suffix = this.pids(role).length > 1 ? this.pids(role).indexOf(pid) + 1 : "";
      await profile?.(join(this.#profileFolder ?? "", `${name}-${role}${suffix}.cpuprofile`));
    }
    return { result, cpuMs: Object.fromEntries(spent) as CpuMs };
  }
}
