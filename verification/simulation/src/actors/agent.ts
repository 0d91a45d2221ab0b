import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { GateKind, type LeasedTask, type StepReply, StepState, type StoredStep } from "@weir/sdk/proto";
import { crc32 } from "node:zlib";
import type { Deed } from "../checks/reality.js";
import { Random } from "../world/random.js";
import type { Linked, Link, Result, StepCall } from "./link.js";
import { GROUPS, HANDLERS, KEYS, SIGNALS } from "./workflows.js";

type Action = NonNullable<StepCall["action"]>;

interface Step {
  readonly key: string;
  readonly cost: number;
  readonly limitGroup: string | undefined;
  readonly wait: Action | undefined;
  /** The handler goes on if it fails. */
  readonly caught: boolean;
}

type Standing = "done" | "failed" | "waiting" | "stale";

function waitOf(random: Random): Action {
  const duration = durationFromMs(random.int(0, random.pick([50, 2500])));
  const child = {
    task: { handler: random.pick(HANDLERS) },
    delay: { duration },
    waitForSignal: { name: "go" },
  };
  const [kind, value] = random.pick(Object.entries(child));
  const definition = { name: "child", steps: [{ name: `c${random.hex(6)}`, kind: { case: kind, value } }] };
  const wait = random.pick([
    { case: "sleep", value: { duration } },
    { case: "signal", value: random.pick(SIGNALS) },
    { case: "ask", value: { name: "ask", kind: GateKind.DECISION } },
    { case: "runWorkflow", value: { target: { case: "definition", value: definition } } },
    { case: "workflows", value: { runIds: [random.pick(KEYS)], byKey: true } },
  ]);
  const timeout = wait.case === "sleep" ? undefined : random.maybe(0.3, durationFromMs(random.int(1, 4000)));
  return { case: "wait", value: { kind: wait, timeout } } as Action;
}

/** Rounds of steps that run side by side. They follow from the task's id, so that every attempt has the same. */
export function programOf({ taskId, undo }: LeasedTask): Step[][] {
  const random = new Random(crc32(taskId));
  return Array.from({ length: random.chance(0.35) ? random.int(1, 3) : 0 }, (_, round) =>
    Array.from({ length: random.pick([1, 1, 2]) }, (_step, index) => ({
      key: `step${String(round)}${String(index)}`,
      cost: random.pick([0, 1, 2, 3]),
      limitGroup: random.maybe(0.2, GROUPS.fixed),
      wait: !undo && random.chance(0.35) ? waitOf(random) : undefined,
      caught: random.chance(0.6),
    })),
  );
}

/** One attempt at a handler that has steps, waits and a stream. */
export class Agent {
  private readonly stored = new Map<string, StoredStep>();
  private writing: Promise<unknown> = Promise.resolve();
  private chunks = 0;

  constructor(
    private readonly worker: Linked & { readonly link: Link },
    private readonly deed: Deed,
    private readonly takeEffect: () => void,
  ) {}

  /** Says how the attempt ends, unless it gets through all its steps. */
  async run(program: readonly Step[][]): Promise<Result["outcome"]> {
    const { gateway, machine } = this.worker;
    const { token, hasStoredSteps } = this.deed.task;
    const interrupted = { case: "error", value: { message: token } } as const;
    const listed = hasStoredSteps
      ? (await gateway.insist(machine, "listSteps", { token })).response
      : undefined;
    if (listed?.stale) return interrupted;
    for (const step of listed?.steps ?? []) this.stored.set(step.key, step);
    for (const [round, steps] of program.entries()) {
      await this.write("", `round ${String(round)}`);
      const standings = await Promise.all(steps.map((step) => this.take(step)));
      const keysOf = (standing: Standing): string[] =>
        steps.flatMap(({ key, caught }, index) =>
          standings[index] === standing && !(standing === "failed" && caught) ? key : [],
        );
      const [uncaughtKeys, keys] = [keysOf("failed"), keysOf("waiting")];
      if (standings.includes("stale")) return interrupted;
      if (uncaughtKeys.length > 0) return { case: "error", value: { message: token, uncaughtKeys } };
      if (keys.length > 0) return { case: "suspend", value: { keys } };
    }
    return undefined;
  }

  private call(key: string, action: Action, hold = false): Promise<StepReply> {
    return this.worker.link.step({ token: this.deed.task.token, key, action, hold });
  }

  private write(key: string, text: string): Promise<unknown> {
    const { taskId, token, undo } = this.deed.task;
    const chunksJson = [JSON.stringify({ taskId, undoes: !!undo, key, token: key && token, text })];
    const value = { offset: BigInt(this.chunks++), groups: [{ key, chunksJson }] };
    return (this.writing = this.writing.then(() => this.call("", { case: "write", value })));
  }

  private async take(step: Step): Promise<Standing> {
    const earlier = this.stored.get(step.key);
    if (earlier) this.worker.world.count("steps replayed");
    const reply = earlier
      ? { state: StepState.DONE, stored: earlier }
      : await (step.wait ? this.wait(step, step.wait) : this.perform(step));
    if (reply.state === StepState.STALE) return "stale";
    if (reply.state === StepState.WAITING) return "waiting";
    return reply.stored && reply.stored.outcome.case !== "outputJson" ? "failed" : "done";
  }

  private async wait({ key }: Step, action: Action): Promise<StepReply> {
    const { world, machine } = this.worker;
    const reply = await this.call(key, action);
    if (reply.state !== StepState.WAITING || world.random.chance(0.5)) return reply;
    return Promise.race([
      this.call(key, action, true),
      machine.sleep(world.random.between(0, 1500)).then(() => reply),
    ]);
  }

  private async perform({ key, cost, limitGroup }: Step): Promise<Pick<StepReply, "state" | "stored">> {
    const { deed } = this;
    const { world, machine } = this.worker;
    const { random } = world;
    const start = { case: "start", value: { costUnits: BigInt(cost), limitGroup } } as const;
    let reply = cost > 0 || limitGroup ? await this.call(key, start) : undefined;
    while (reply?.state === StepState.QUEUED) reply = await this.call(key, start, true);
    if (reply && reply.state !== StepState.STARTED) return reply;
    const spent = random.int(0, cost);
    deed.stepsRun.push(key);
    deed.spentInSteps += spent;
    this.takeEffect();
    for (const text of ["first", "last"]) {
      await machine.sleep(random.between(0, random.pick([5, 100, 700])));
      await this.write(key, text);
    }
    if (cost > 0) deed.spent = (deed.spent ?? 0) + spent;
    const outcome = random.chance(0.15)
      ? ({ case: "error", value: { message: "it broke" } } as const)
      : ({ case: "outputJson", value: JSON.stringify(deed.task.token) } as const);
    const value = { outcome, costUnits: BigInt(spent), attemptCostUnits: BigInt(deed.spent ?? 0) };
    const { state, stored } = await this.call(key, { case: "end", value });
    return { state, stored: stored ?? ({ outcome } as StoredStep) };
  }
}
