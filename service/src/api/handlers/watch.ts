import type * as pb from "@weir/sdk/proto";
import { Refusal } from "../../engine/support/errors.js";
import type { EventReader, Follower, Revision, RunRef } from "../../runtime/replica.js";
import { sendingBytes } from "../admission.js";
import { onceSent } from "../route.js";
import type { RpcCall } from "../rpc-call.js";
import type { Place } from "../semaphore.js";
import { readRef } from "../validate.js";
import { eventView } from "../views/event-view.js";
import { MESSAGE_BYTES, statusBytes, takeMessage, weigh } from "./messages.js";
import { type Services, statusView } from "./services.js";

const HEARTBEAT_MS = 15_000;

const $typeName = "weir.v1.WatchRunResponse";

/**
 * One stream of a run's events. It goes in rounds: it waits for the run to change, then for room, and then sends the
 * new events, a page at a time, and the status. Between rounds it holds nothing of the run. A suspended function keeps
 * all its variables alive, which is why the functions that wait are not the ones that have a revision or a page.
 */
class Watch {
  private reader: EventReader | undefined;
  /** Held for the length of a round. */
  private room: Place | undefined;
  private unsent: pb.RunEvent[] = [];
  /** What ends the round. Unset between rounds. */
  private status: pb.Run | undefined;
  private ended = false;

  constructor(
    private readonly services: Services,
    private readonly call: RpcCall,
    private readonly follower: Follower,
    private readonly ref: RunRef,
    private readonly afterSequence: number,
  ) {}

  /** Call it once the last message has been sent. Undefined after the one that tells of the run's end. */
  async next(): Promise<pb.WatchRunResponse | undefined> {
    if (!this.status) {
      this.leaveRoom();
      if (this.ended) return undefined;
      const lacking = await this.awaitChange();
      if (lacking !== undefined) await this.awaitRoom(lacking);
    }
    if (this.unsent.length === 0) await this.readPage();
    const events = takeMessage(this.unsent, weigh);
    const run = this.status;
    const more = this.unsent.length > 0 || !this.reader?.caughtUp;
    if (more || (events.length > 0 && weigh(events) + weigh(run) > MESSAGE_BYTES))
      return { $typeName, events };
    this.status = undefined;
    return { $typeName, events, run };
  }

  leaveRoom(): void {
    this.room?.leave();
  }

  /** Begins a round, unless it is time for a heartbeat. If there is no room, it returns the bytes that it needs. */
  private async awaitChange(): Promise<number | undefined> {
    const { runtime, admission } = this.services;
    const { reader, follower, call } = this;
    const revision = await (reader
      ? follower.until(({ run }) => run.sequence > reader.sequence, HEARTBEAT_MS)
      : admission.run(admission.commands.of(call), 0, () =>
          runtime.history.revisionAfter(this.ref, this.afterSequence),
        ));
    if (reader && follower.interrupted)
      throw new Refusal("unavailable", "this replica is shutting down; watch again");
    if (!revision) return undefined;
    const bytes = sendingBytes(
      this.reach(revision).pageBytes + (revision.run.end ? statusBytes(revision.run) : 0),
    );
    this.room = admission.streamed.of(call).tryEnter(0, bytes);
    // Only the last status has the state. Any other can wait for room, which spares loading the run again.
    if (this.room ?? !revision.run.end) await this.beginRound(revision);
    return this.room ? undefined : bytes;
  }

  private async awaitRoom(bytes: number): Promise<void> {
    this.room = await this.services.admission.streamed.of(this.call).enterPatiently(0, bytes);
    if (this.status) return;
    const revision = await this.follower.recall();
    this.reach(revision);
    await this.beginRound(revision);
  }

  private reach(revision: Revision): EventReader {
    this.follower.saw(revision);
    this.reader?.extendTo(revision);
    return (this.reader ??= this.services.runtime.history.reader(revision, this.afterSequence));
  }

  private async beginRound({ run }: Revision): Promise<void> {
    this.ended = run.end !== undefined;
    this.status = await statusView(this.services, run, this.ended);
  }

  private async readPage(): Promise<void> {
    const { reader, room, status } = this;
    const charge = (pageBytes: number): void => room?.resize(sendingBytes(pageBytes + weigh(status)));
    if (!reader || reader.caughtUp) return;
    charge(reader.pageBytes);
    this.unsent = (await reader.page()).map(eventView);
    charge(weigh(this.unsent));
  }
}

export async function* watchRun(
  services: Services,
  request: pb.WatchRunRequest,
  call: RpcCall,
): AsyncGenerator<pb.WatchRunResponse> {
  const ref = readRef(call.namespace, request.run);
  const place = await call.room.enter();
  const follower = services.runtime.followers.open(ref.address, call.cancellation, false);
  const watch = new Watch(services, call, follower, ref, Number(request.afterSequence));
  try {
    for (let message; (message = await watch.next());) yield message;
  } finally {
    follower.close();
    onceSent(call, () => {
      watch.leaveRoom();
      place.leave();
    });
  }
}
