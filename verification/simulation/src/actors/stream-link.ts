import { create } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import assert from "node:assert/strict";
import type { Init } from "../world/gateway.js";
import { RequestStream } from "../world/request-stream.js";
import type { Link, Linked, Result } from "./link.js";
import type { StepCall } from "./link.js";

const KEEP_ALIVE_MS = 5000;

/** A worker's stream, and each that replaces it. */
export class StreamLink implements Link {
  idleSinceMs: number | undefined;
  /** Unset while no stream is open. */
  private requests: RequestStream<pb.WorkRequest> | undefined;
  /** The tasks that it has no result for, by token. */
  private readonly held = new Map<string, pb.LeasedTask>();
  private readonly unacknowledged = new Map<bigint, { request: pb.WorkRequest; resolve(): void }>();
  private readonly unanswered = new Map<bigint, { call: StepCall; resolve(reply: pb.StepReply): void }>();
  private lastId = 0n;

  constructor(private readonly worker: Linked) {
    worker.world.spawn(this.connect());
    this.keepAlive();
  }

  heartbeat(token: string): void {
    if (this.held.has(token)) this.write({ heartbeats: [token] });
  }

  confirm(token: string): Promise<void> {
    return this.send({ starting: [token] });
  }

  cost(token: string, costUnits: bigint): Promise<void> {
    return this.send({ costs: [{ token, costUnits }] });
  }

  step(given: StepCall): Promise<pb.StepReply> {
    const call = { ...given, id: ++this.lastId };
    this.write({ stepCalls: [call] });
    return new Promise((resolve) => this.unanswered.set(call.id, { call, resolve }));
  }

  report(result: Result, frees: boolean): Promise<void> {
    if (frees) this.held.delete(result.token);
    this.noteRoom();
    // A result frees its slot, and this worker's handler goes on using it.
    const sent = this.send({ results: [result] });
    if (result.stillRunning) this.heartbeat(result.token);
    return sent;
  }

  private write(init: Init<"work">): void {
    this.requests?.write(create(pb.WorkRequestSchema, init));
  }

  private send(init: Init<"work">): Promise<void> {
    const request = create(pb.WorkRequestSchema, { ...init, id: ++this.lastId } as Init<"work">);
    this.requests?.write(request);
    return new Promise((resolve) => this.unacknowledged.set(request.id, { request, resolve }));
  }

  private keepAlive(): void {
    this.write({});
    this.worker.machine.after(KEEP_ALIVE_MS, () => this.keepAlive());
  }

  /** A worker that holds a suspect may be refused another. */
  private noteRoom(): void {
    const hasRoom =
      this.held.size < this.worker.slots && ![...this.held.values()].some(({ suspicion }) => suspicion);
    this.idleSinceMs = this.requests && hasRoom ? (this.idleSinceMs ?? this.worker.world.nowMs) : undefined;
  }

  private async connect(): Promise<void> {
    const { world, gateway, machine, costs: handlers, slots, stale } = this.worker;
    const requests = new RequestStream<pb.WorkRequest>();
    let phase = "opening" as "opening" | "open" | "left";
    const leave = (): void => {
      phase = "left";
      this.requests = undefined;
      this.noteRoom();
    };
    const receive = ({ tasks, staleTokens, ackedIds, closing, stepReplies }: pb.WorkResponse): void => {
      if (phase === "opening") {
        phase = "open";
        this.requests = requests;
        for (const { request } of this.unacknowledged.values()) requests.write(request);
        this.write({
          slots,
          heartbeats: [...this.held.keys()],
          stepCalls: Array.from(this.unanswered.values(), ({ call }) => call),
        });
      }
      assert(phase === "open" || tasks.length === 0, "a task followed the word that a stream is closing");
      for (const task of tasks) this.held.set(task.token, task);
      this.worker.begin(tasks);
      for (const token of staleTokens) stale.add(token);
      for (const id of ackedIds) {
        this.unacknowledged.get(id)?.resolve();
        this.unacknowledged.delete(id);
      }
      for (const reply of stepReplies) {
        this.unanswered.get(reply.id)?.resolve(reply);
        this.unanswered.delete(reply.id);
      }
      this.noteRoom();
      if (!closing || phase === "left") return;
      leave();
      requests.write(undefined);
      world.spawn(this.connect());
    };
    await gateway.call(machine, "work", { hello: { workerId: machine.name, handlers } }, receive, requests);
    if (phase === "left") return;
    leave();
    await gateway.backOff(machine);
    world.spawn(this.connect());
  }
}
