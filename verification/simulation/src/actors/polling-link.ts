import { durationFromMs } from "@bufbuild/protobuf/wkt";
import type * as pb from "@weir/sdk/proto";
import assert from "node:assert/strict";
import type { Init } from "../world/gateway.js";
import type { Link, Linked, Result } from "./link.js";
import type { StepCall } from "./link.js";

/** A worker's unary calls. */
export class PollingLink implements Link {
  idleSinceMs: number | undefined;
  private room: number;
  private polling = false;

  constructor(private readonly worker: Linked) {
    this.room = worker.slots;
    worker.world.spawn(this.poll());
  }

  heartbeat(token: string): void {
    const { world, gateway, machine, stale } = this.worker;
    const call = gateway.call(machine, "heartbeat", { tokens: [token] });
    world.spawn(call.then(({ response }) => response?.staleTokens.length && stale.add(token)));
  }

  confirm(token: string): Promise<void> {
    throw new Error(`a poll's task, ${token}, asks to be confirmed`);
  }

  async cost(token: string, costUnits: bigint): Promise<void> {
    await this.worker.gateway.insist(this.worker.machine, "heartbeat", { costs: [{ token, costUnits }] });
  }

  async step(call: StepCall): Promise<pb.StepReply> {
    const { response } = await this.worker.gateway.insist(this.worker.machine, "callStep", { call });
    return response?.reply ?? assert.fail("a step's call has no reply");
  }

  async report(result: Result, frees: boolean): Promise<void> {
    const { world, gateway, machine } = this.worker;
    const next = frees ? world.random.maybe(0.6, this.request(1)) : undefined;
    const { response } = await gateway.insist(machine, "reportTasks", { results: [result], next });
    this.room += Number(frees);
    this.begin(response?.tasks);
    world.spawn(this.poll());
  }

  private request(maxTasks: number): Init<"pollTasks"> {
    return { workerId: this.worker.machine.name, handlers: this.worker.costs, maxTasks };
  }

  private async poll(): Promise<void> {
    const { world, gateway, machine } = this.worker;
    if (this.polling) return;
    this.polling = true;
    while (this.room > 0) {
      const wait = world.random.maybe(0.95, durationFromMs(world.random.pick([300, 20_000, 20_000])));
      this.idleSinceMs = world.nowMs;
      const request = { ...this.request(this.room), wait } as Init<"pollTasks">;
      const { response } = await gateway.insist(machine, "pollTasks", request);
      this.idleSinceMs = undefined;
      this.begin(response?.tasks);
    }
    this.polling = false;
  }

  private begin(tasks: readonly pb.LeasedTask[] = []): void {
    this.room -= tasks.length;
    this.worker.begin(tasks);
  }
}
