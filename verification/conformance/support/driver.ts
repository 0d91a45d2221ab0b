import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { createInterface } from "node:readline";
import { afterFile, ROOT } from "../../../integration-tests/support/index.js";
import { type Command, findLanguages } from "../languages.js";

export type Fields = Record<string, unknown>;

export interface Notice {
  notice: "event" | "started" | "aborted" | "undone" | "trouble" | "called" | "caught" | "item";
  runId: string;
  message?: string;
  sequence?: number;
  attempt?: number;
  taskId?: string;
  taskIds?: string[];
  name?: string;
  stepId?: string;
}

/** Makes one request with a client of the SDK. Rejects with an `Error` that has the protocol's fields. */
export type Client = (op: string, fields?: Fields) => Promise<Fields>;

/** One SDK's driver. It starts on first use, and ends with the test file. */
export class Driver {
  kill = async (): Promise<void> => {};
  /** Resolves when its process has ended. */
  gone: Promise<void> = Promise.resolve();
  private readonly notices: Notice[] = [];
  private readonly lines = new EventEmitter().setMaxListeners(0);
  private send: ((line: string) => void) | undefined;
  private ended!: Promise<never>;
  private lastId = 0;

  constructor(
    readonly name: string,
    private readonly command: Command,
    private readonly env: NodeJS.ProcessEnv,
  ) {}

  /** The same driver in a process of its own, which a test may kill. */
  another(): Driver {
    return new Driver(this.name, this.command, this.env);
  }

  async connect(address: string, options: Fields = {}): Promise<Client> {
    const client = randomUUID();
    await this.ask({ op: "connect", client, address, ...options });
    return (op, fields) => this.ask({ op, client, ...fields });
  }

  /** The notices of this kind so far, about any of these runs. */
  seen(kind: Notice["notice"], ...runIds: string[]): Notice[] {
    return this.notices.filter(({ notice, runId }) => notice === kind && runIds.includes(runId));
  }

  /** What its workers have complained of, one to a line. */
  troubles(): string {
    return this.notices.flatMap(({ notice, message }) => (notice === "trouble" ? [message] : [])).join("\n");
  }

  /** Waits until there are at least so many of them. */
  async sees(count: number, kind: Notice["notice"], ...runIds: string[]): Promise<Notice[]> {
    while (this.seen(kind, ...runIds).length < count) await this.next("notice");
    return this.seen(kind, ...runIds);
  }

  private async ask(request: Fields): Promise<Fields> {
    const id = ++this.lastId;
    (this.send ??= this.start())(JSON.stringify({ id, ...request }));
    const [{ result, error }] = (await this.next(String(id))) as [{ result: Fields; error?: Fields }];
    if (error) throw Object.assign(new Error(), error);
    return result;
  }

  private next(topic: string): Promise<unknown[]> {
    return Promise.race([once(this.lines, topic), this.ended]);
  }

  private start(): (line: string) => void {
    const [program, ...args] = this.command;
    const child = spawn(program, args, { cwd: ROOT, env: this.env });
    let output = "";
    child.stderr.setEncoding("utf8").on("data", (text: string) => (output += text));
    child.stdin.on("error", (error) => (output += error.message));
    createInterface(child.stdout).on("line", (line) => {
      const message = JSON.parse(line) as Notice | { id: number };
      if ("notice" in message) this.notices.push(message);
      this.lines.emit("id" in message ? String(message.id) : "notice", message);
    });
    this.ended = once(child, "close").then(([code]) => {
      throw new Error(`The driver ${this.name} ended with ${code}:\n${output}`);
    });
    this.gone = this.ended.catch(() => undefined);
    this.kill = () => {
      child.kill("SIGKILL");
      return this.gone;
    };
    afterFile(this.kill);
    return (line) => child.stdin.write(`${line}\n`);
  }
}

export const DRIVERS = findLanguages().flatMap(({ run = {}, env }) =>
  Object.entries(run).map(([name, command]) => new Driver(name, command, env)),
);

/** For `describe.each`. */
export const EACH_DRIVER = DRIVERS.map((driver) => [driver.name, driver] as const);
