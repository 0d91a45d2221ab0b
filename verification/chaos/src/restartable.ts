import { setTimeout as sleep } from "node:timers/promises";
import { adopt, type Child, send } from "./teardown.js";

/** A process that faults can end, freeze and start again. */
export class Restartable<Started extends Child = Child> {
  current!: Started;
  /** How often it has ended without being told to. */
  crashes = 0;
  private doomed: Child | undefined;

  /** `launch` gets the process that went before, whose port the new one should take. */
  constructor(
    readonly name: string,
    private readonly launch: (previous: Started | undefined) => Promise<Started>,
  ) {}

  async start(): Promise<this> {
    const child = (this.current = adopt(await this.launch(this.current)));
    void child.exited.then(() => child !== this.doomed && this.crashes++);
    return this;
  }

  async end(signal: NodeJS.Signals = "SIGKILL"): Promise<void> {
    send((this.doomed = this.current), signal);
    await this.current.exited;
  }

  async restart(downMs: number, signal?: NodeJS.Signals): Promise<void> {
    await this.end(signal);
    await sleep(downMs);
    await this.start();
  }

  async freeze(forMs: number): Promise<void> {
    send(this.current, "SIGSTOP");
    await sleep(forMs);
    send(this.current, "SIGCONT");
  }
}
