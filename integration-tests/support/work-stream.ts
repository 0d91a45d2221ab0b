import { randomUUID } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { PassThrough } from "node:stream";
import type { MessageInitShape } from "@bufbuild/protobuf";
import type { LeasedTask, WorkerHelloSchema, WorkRequestSchema } from "@weir/sdk/proto";
import type { Driver } from "./driver.js";

type Request = Omit<MessageInitShape<typeof WorkRequestSchema>, "$typeName">;
type Hello = Omit<MessageInitShape<typeof WorkerHelloSchema>, "$typeName">;

export const output = ({ token }: LeasedTask, value: object = {}) => ({
  token,
  outcome: { case: "outputJson" as const, value: JSON.stringify(value) },
});

/** A worker's stream, driven by hand. */
export class WorkStream {
  /** Those that `take` has not yet returned. */
  readonly tasks: LeasedTask[] = [];
  readonly stale: string[] = [];
  readonly forgotten: string[] = [];
  closing = false;
  /** Resolves with the error that ended the stream, if any. */
  readonly ended: Promise<unknown>;
  private readonly acked = new Set<bigint>();
  private readonly requests = new PassThrough({ objectMode: true });
  private readonly heard = new EventEmitter();
  private readonly aborter = new AbortController();
  private id = 0n;
  private error: unknown;

  private constructor(weir: Driver) {
    this.ended = this.listen(weir).catch((error: unknown) => (this.error = error));
    void this.ended.then(() => this.heard.emit("response"));
  }

  static async open(weir: Driver, handlers: string[], slots: number, hello: Hello = {}) {
    const stream = new WorkStream(weir);
    const workerId = randomUUID();
    await stream.send({ hello: { workerId, handlers: handlers.map((name) => ({ name })), ...hello }, slots });
    return stream;
  }

  /** Resolves once the request is acknowledged. */
  send(request: Request) {
    const id = ++this.id;
    this.requests.write({ ...request, id });
    return this.until(() => this.acked.has(id));
  }

  async take(count = 1) {
    await this.until(() => this.tasks.length >= count);
    return this.tasks.splice(0, count) as [LeasedTask, ...LeasedTask[]];
  }

  async until(holds: () => boolean) {
    const signal = AbortSignal.timeout(20_000);
    while (!holds()) {
      if (this.error) throw this.error;
      await once(this.heard, "response", { signal });
    }
  }

  close() {
    this.requests.end();
    return this.ended;
  }

  /** As when the worker dies. */
  break() {
    this.aborter.abort();
    return this.ended;
  }

  private async listen(weir: Driver) {
    for await (const response of weir.workers.work(this.requests, { signal: this.aborter.signal })) {
      this.tasks.push(...response.tasks);
      this.stale.push(...response.staleTokens);
      this.forgotten.push(...response.forgetRunIds);
      for (const id of response.ackedIds) this.acked.add(id);
      this.closing ||= response.closing;
      this.heard.emit("response");
    }
  }
}
