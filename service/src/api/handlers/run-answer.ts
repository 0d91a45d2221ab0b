import type { Message } from "@bufbuild/protobuf";
import type { Duration } from "@bufbuild/protobuf/wkt";
import type * as pb from "@weir/sdk/proto";
import { Refusal } from "../../engine/support/errors.js";
import { type Follower, hasEnded, type Revision, type RunRef } from "../../runtime/replica.js";
import { sendingBytes, SMALL_SENDING_BYTES } from "../admission.js";
import { onceSent } from "../route.js";
import type { RpcCall } from "../rpc-call.js";
import type { Place } from "../semaphore.js";
import { readDurationMs } from "../validate.js";
import { fittedView, statusBytes, weigh } from "./messages.js";
import { type Services, statusView } from "./services.js";

type Request = Message & { readonly wait?: Duration | undefined };

/**
 * Acts on a run, and answers with its status and the other fields that `act` returns. If the request has a `wait`, the
 * answer is held until the run has ended, for that long at most.
 */
export function actAndAnswer<T extends { revision: Revision }>(
  services: Services,
  call: RpcCall,
  request: Request,
  ref: RunRef,
  act: () => Promise<T>,
): Promise<Omit<T, "revision"> & { run: pb.Run }> {
  const answer = new RunAnswer(services, call, request, ref);
  // A suspended function keeps all its variables alive. Chained like this, the wait outlives `act` and what it holds.
  return answer
    .begin(act)
    .then(async (fields) => ({ ...fields, run: await answer.finish() }))
    .finally(() => answer.close());
}

/**
 * A call on its way to an answer. It may wait twice: for the run's end, and for room to send a large status. It lets
 * go of the run before either wait, which is why the functions that wait are not the ones that have a revision.
 */
class RunAnswer {
  private readonly waitMs: number;
  /** Such a call has had no effect, so it can be refused at any point. */
  private readonly onlyReads: boolean;
  private awaitsEnd = false;
  private follower: Follower | undefined;
  private place: Place | undefined;
  private letGoOfRequest: (() => void) | undefined;
  /** What sending the status takes, as of the last revision seen. */
  private bytes = 0;
  private status: pb.Run | Promise<pb.Run> | undefined;

  constructor(
    private readonly services: Services,
    private readonly call: RpcCall,
    private readonly request: Request,
    private readonly ref: RunRef,
  ) {
    this.waitMs = readDurationMs(request.wait, "wait");
    this.onlyReads = request.$typeName === "weir.v1.GetRunRequest";
  }

  async begin<T extends { revision: Revision }>(act: () => Promise<T>): Promise<Omit<T, "revision">> {
    const { followers } = this.services.admission;
    if (this.waitMs > 0) {
      const entrance = followers.of(this.call);
      this.place = entrance.tryEnter();
      if (!this.place && !this.holdRequest()) throw followers.refusal;
      this.place ??= await entrance.enter();
      this.follow();
    }
    const { revision, ...fields } = await act();
    const wantsEnd = !this.note(revision) && this.waitMs > 0;
    this.awaitsEnd = wantsEnd && this.holdRequest();
    // An early answer would only bring the caller of a read straight back.
    if (wantsEnd && !this.awaitsEnd && this.onlyReads) throw followers.refusal;
    if (!this.awaitsEnd) this.showIfRoom(revision);
    if (!this.status) this.follow().saw(revision);
    return fields;
  }

  async finish(): Promise<pb.Run> {
    if (this.awaitsEnd) await this.awaitEnd();
    if (this.status) return this.status;
    const { answers } = this.services.admission;
    if (!this.holdRequest())
      throw this.onlyReads ? answers.refusal : new Refusal("unavailable", answers.refusal.message);
    const entrance = answers.of(this.call);
    const room = await (this.onlyReads && this.waitMs === 0
      ? entrance.enter(0, this.bytes)
      : entrance.enterPatiently(0, this.bytes));
    return this.show(this.follow().recall(), room);
  }

  close(): void {
    this.follower?.close();
    this.place?.leave();
    this.letGoOfRequest?.();
  }

  private follow(): Follower {
    return (this.follower ??= this.services.runtime.followers.open(
      this.ref.address,
      this.call.cancellation,
      true,
    ));
  }

  private holdRequest(): boolean {
    return !!(this.letGoOfRequest ??= this.services.requests.hold(this.call, this.request));
  }

  /** Says whether the run has ended. */
  private note(revision: Revision): boolean {
    this.bytes = sendingBytes(statusBytes(revision.run));
    return hasEnded(revision);
  }

  private async awaitEnd(): Promise<void> {
    const revision = await this.follow().until((next) => this.note(next), this.waitMs);
    if (revision) this.showIfRoom(revision);
  }

  private showIfRoom(revision: Revision): void {
    if (this.bytes <= SMALL_SENDING_BYTES) {
      this.status = this.viewOf(revision);
      return;
    }
    const room = this.services.admission.answers.of(this.call).tryEnter(0, this.bytes);
    if (room) this.status = this.show(revision, room);
  }

  private async show(revision: Revision | Promise<Revision>, room: Place): Promise<pb.Run> {
    try {
      const status = await this.viewOf(await revision);
      room.resize(sendingBytes(weigh(status)));
      return status;
    } finally {
      onceSent(this.call, () => room.leave());
    }
  }

  private viewOf({ run }: Revision): pb.Run | Promise<pb.Run> {
    return this.onlyReads ? statusView(this.services, run) : fittedView(run);
  }
}
