import { Standing } from "../../engine/commands/call-step.js";
import type { LeasedTask } from "../../engine/commands/lease.js";
import { State } from "../../engine/json/state.js";
import type { StoredStep } from "../../engine/model/progress/handlers.js";
import type { Host } from "../support/host.js";
import { SentStates, type StateUpdate } from "./sent-states.js";
import { MAX_ANSWER_BYTES } from "./taker.js";
import type { Token } from "./tokens.js";

/** How long news that no worker is waiting for may wait for other news. */
const COMPANY_MS = 50;
const KEEP_ALIVE_MS = 10_000;
const TOKENS_PER_MESSAGE = 1000;

/** The answer to a handler's call. */
export interface StepReply {
  readonly id: bigint;
  readonly key: string;
  readonly standing: Standing | { readonly refusal: string };
  readonly stored?: StoredStep | undefined;
  readonly costLeft?: number | undefined;
  readonly paused?: boolean;
}

/** More than a reply takes besides what its step has stored. */
const REPLY_BYTES = 100;

/** One message to a worker. */
export interface Outgoing {
  readonly tasks: readonly { readonly task: LeasedTask; readonly update: StateUpdate | undefined }[];
  readonly stale: readonly Token[];
  readonly replies: readonly StepReply[];
  readonly acks: bigint[];
  readonly forgetRunIds: string[];
  readonly closing: boolean;
  /** Of its tasks and replies. */
  readonly bytes: number;
}

/** What a stream has yet to send, and when it is worth a message. */
export class Outbox {
  readonly states: SentStates;
  /** Of the tasks that are being leased or wait here. */
  bytes = 0;
  private readonly tasks: { task: LeasedTask; bytes: number }[] = [];
  private readonly stale: Token[] = [];
  private readonly replies: StepReply[] = [];
  private acks: bigint[] = [];
  private closing = false;
  private due = true;
  private deferred = false;
  private cancelWait: (() => void) | undefined;
  private cancelKeepAlive: (() => void) | undefined;
  private onDue: (() => void) | undefined;

  constructor(
    private readonly host: Host,
    stateCacheBytes: number,
  ) {
    this.states = new SentStates(stateCacheBytes);
    this.keepAlive();
  }

  get empty(): boolean {
    return this.tasks.length + this.stale.length + this.replies.length + this.acks.length === 0;
  }

  /** `bytes` were added for them when their lease began. */
  addTasks(tasks: readonly LeasedTask[], bytes: number): void {
    if (tasks.length === 0) this.bytes -= bytes;
    else this.sendSoon();
    for (const [index, task] of tasks.entries()) this.tasks.push({ task, bytes: index === 0 ? bytes : 0 });
  }

  addStale(token: Token): void {
    this.stale.push(token);
    this.sendSoon();
  }

  addReply(reply: StepReply): void {
    this.replies.push(reply);
    this.sendSoon();
  }

  addAck(id: bigint, awaited: boolean): void {
    this.acks.push(id);
    if (awaited) this.sendSoon();
    else this.cancelWait ??= this.host.setTimer(COMPANY_MS, () => this.sendNow());
  }

  addClosing(): void {
    this.closing = true;
    this.sendSoon();
  }

  whenDue(): Promise<void> | undefined {
    return this.due ? undefined : new Promise((resolve) => (this.onDue = resolve));
  }

  sendNow(): void {
    this.due = true;
    this.onDue?.();
  }

  take(): Outgoing {
    const tasks: Outgoing["tasks"][number][] = [];
    let room = MAX_ANSWER_BYTES;
    for (const { task, bytes } of this.tasks) {
      if (task.bytes > room && tasks.length > 0) break;
      const update = this.states.updateFor(task);
      room -= update ? task.bytes - task.state.bytes + bytesOf(update, task.state) : task.bytes;
      this.bytes -= bytes;
      tasks.push({ task, update });
    }
    this.tasks.splice(0, tasks.length);
    // News of a task must not overtake it, and an acknowledgement vouches for all that came before it.
    const stale = this.tasks.length === 0 ? this.stale.splice(0, TOKENS_PER_MESSAGE) : [];
    let count = 0;
    for (const { stored, standing } of this.replies) {
      const bytes =
        REPLY_BYTES + (stored?.bytes ?? 0) + (typeof standing === "string" ? 0 : 3 * standing.refusal.length);
      if (bytes > room && room < MAX_ANSWER_BYTES) break;
      room -= bytes;
      count++;
    }
    const replies = this.replies.splice(0, count);
    this.due = this.tasks.length + this.stale.length + this.replies.length > 0;
    const message = {
      tasks,
      stale,
      replies,
      bytes: MAX_ANSWER_BYTES - room,
      forgetRunIds: this.states.takeForgotten(),
    };
    if (this.due) return { ...message, acks: [], closing: false };
    const { acks, closing } = this;
    this.cancelWait?.();
    [this.acks, this.closing, this.cancelWait] = [[], false, undefined];
    return { ...message, acks, closing };
  }

  /** Returns the tasks that were never sent. */
  close(): LeasedTask[] {
    this.cancelWait?.();
    this.cancelKeepAlive?.();
    this.sendNow();
    return this.tasks.splice(0).map(({ task }) => task);
  }

  /** The commits of one write end together, and so share a message. */
  private sendSoon(): void {
    if (this.deferred) return;
    this.deferred = true;
    this.host.defer(() => {
      this.deferred = false;
      if (!this.empty || this.closing) this.sendNow();
    });
  }

  private keepAlive(): void {
    this.cancelKeepAlive = this.host.setTimer(KEEP_ALIVE_MS, () => {
      this.sendNow();
      this.keepAlive();
    });
  }
}

function bytesOf({ members }: StateUpdate, state: State): number {
  return members.reduce((sum, [key]) => sum + state.bytesAt(key) + 16, 0);
}
