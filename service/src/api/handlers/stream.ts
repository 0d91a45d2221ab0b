import * as pb from "@weir/sdk/proto";
import { invalid, Refusal } from "../../engine/support/errors.js";
import type { Follower, Revision, StreamItem, StreamPosition, StreamReader } from "../../runtime/replica.js";
import { sendingBytes } from "../admission.js";
import { onceSent } from "../route.js";
import { RpcCall } from "../rpc-call.js";
import { Place } from "../semaphore.js";
import { readRef } from "../validate.js";
import { takeMessage } from "./messages.js";
import { Services } from "./services.js";

const HEARTBEAT_MS = 15_000;
const $typeName = "weir.v1.ReadStreamResponse";

function readPosition(text: string): StreamPosition | undefined {
  if (!text) return undefined;
  const [, commit, index] = /^(\d{1,12})\.(\d{1,9})$/.exec(text) ?? [];
  if (commit === undefined) throw invalid("after_position", "is not the position of an item of a stream");
  return { commit: Number(commit), index: Number(index) };
}

function itemView({ commit, index, part, chunk }: StreamItem): pb.StreamItem {
  const position = `${String(commit)}.${String(index)}`;
  return {
    $typeName: "weir.v1.StreamItem",
    position,
    part,
    chunkJson: chunk ?? "",
    retracted: chunk === undefined,
  };
}

function bytesOf({ chunk = "" }: StreamItem): number {
  return 3 * chunk.length + 40;
}

/** One call's way through a stream. It keeps of each revision only how the run had ended, so it holds no run while it waits. */
class Reading {
  endStatus = pb.RunStatus.UNSPECIFIED;

  constructor(
    readonly reader: StreamReader,
    private readonly follower: Follower,
  ) {}

  reach(revision: Revision): this {
    this.follower.saw(revision);
    this.reader.extendTo(revision);
    this.endStatus = revision.run.end?.status ?? pb.RunStatus.UNSPECIFIED;
    return this;
  }

  /** False if it is time for a heartbeat. */
  async awaitMore(): Promise<boolean> {
    const revision = await this.follower.until(
      ({ run }) => !!run.end || this.reader.isBehind(run),
      HEARTBEAT_MS,
    );
    if (this.follower.interrupted)
      throw new Refusal("unavailable", "this replica is shutting down; read again");
    return !!revision && !!this.reach(revision);
  }
}

export async function* readStream(
  { runtime, admission }: Services,
  request: pb.ReadStreamRequest,
  call: RpcCall,
): AsyncGenerator<pb.ReadStreamResponse> {
  const ref = readRef(call.namespace, request.run);
  const after = readPosition(request.afterPosition);
  const place = await call.room.enter();
  const follower = runtime.followers.open(ref.address, call.cancellation, false);
  const sending = admission.streamed.of(call);
  let room: Place | undefined;
  try {
    const reading = await admission
      .run(admission.commands.of(call), 0, () => runtime.history.streamReader(ref, after))
      .then(({ reader, revision }) => new Reading(reader, follower).reach(revision));
    // The first message says that the stream is open, and that its position was good.
    for (let sent = false; ; sent = await reading.awaitMore()) {
      if (!sent) yield { $typeName, items: [], endStatus: pb.RunStatus.UNSPECIFIED };
      while (!reading.reader.caughtUp) {
        room = await sending.enterPatiently(0, sendingBytes(reading.reader.pageBytes));
        const unsent = await reading.reader.page();
        room.resize(unsent.reduce((sum, item) => sum + bytesOf(item), 0));
        while (unsent.length > 0)
          yield {
            $typeName,
            items: takeMessage(unsent, bytesOf).map(itemView),
            endStatus: pb.RunStatus.UNSPECIFIED,
          };
        room.leave();
      }
      if (reading.endStatus) return yield { $typeName, items: [], endStatus: reading.endStatus };
    }
  } finally {
    follower.close();
    onceSent(call, () => {
      room?.leave();
      place.leave();
    });
  }
}
