import type { MessageInitShape } from "@bufbuild/protobuf";
import type * as pb from "../proto.js";
import { Attempt } from "./attempt.js";
import { Stream } from "./stream.js";

export type StepCall = Omit<MessageInitShape<typeof pb.StepCallSchema>, "$typeName">;

/** A token, a key and the rest. */
const CALL_BYTES = 1200;

/** A handler's call, from when it is made until it has its reply. */
export interface OpenCall {
  readonly attempt: Attempt;
  readonly call: StepCall & { readonly id: bigint };
  /** At least what it adds to a request. */
  readonly bytes: number;
  /** The stream that it was last sent on. */
  stream: Stream | undefined;
  resolve(reply: pb.StepReply): void;
}

/** The calls of all a worker's handlers. Each is sent again until some stream has answered it. */
export class StepCalls {
  private readonly open = new Map<bigint, OpenCall>();
  private unsent: OpenCall[] = [];
  private lastId = 0n;

  add(attempt: Attempt, given: StepCall, bytes: number): Promise<pb.StepReply> {
    const call = { ...given, id: ++this.lastId, token: attempt.leased.token };
    return new Promise((resolve) => {
      const open = { attempt, call, bytes: bytes + CALL_BYTES, stream: undefined, resolve };
      this.open.set(call.id, open);
      this.unsent.push(open);
    });
  }

  takeUnsent(): OpenCall[] {
    return this.unsent.splice(0).filter(({ call }) => this.open.has(call.id));
  }

  answer(reply: pb.StepReply): void {
    this.open.get(reply.id)?.resolve(reply);
    this.open.delete(reply.id);
  }

  /** Those that were sent on any other stream than these will get no reply there. */
  resendUnlessOn(streams: readonly Stream[]): void {
    for (const open of this.open.values())
      if (open.stream && !streams.includes(open.stream)) this.resend(open);
  }

  resend(open: OpenCall): void {
    open.stream = undefined;
    this.unsent.push(open);
  }
}
