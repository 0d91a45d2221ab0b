import type { MessageInitShape } from "@bufbuild/protobuf";
import type * as pb from "@weir/sdk/proto";
import type { Gateway } from "../world/gateway.js";
import type { Machine } from "../world/machine.js";
import type { World } from "../world/world.js";

export type Result = MessageInitShape<typeof pb.TaskResultSchema> & { token: string };

export type StepCall = Omit<MessageInitShape<typeof pb.StepCallSchema>, "$typeName">;

/** What a link needs of its worker. */
export interface Linked {
  readonly world: World;
  readonly gateway: Gateway;
  readonly machine: Machine;
  readonly slots: number;
  readonly costs: { name: string; costUnits: bigint }[];
  /** The tokens that the service has called stale. */
  readonly stale: Set<string>;
  begin(tasks: readonly pb.LeasedTask[]): void;
}

/** One of the two ways in which a worker talks to the service. Its promises resolve once the service has answered. */
export interface Link {
  /** Since when it has been waiting for a task. */
  readonly idleSinceMs: number | undefined;
  heartbeat(token: string): void;
  confirm(token: string): Promise<void>;
  cost(token: string, costUnits: bigint): Promise<void>;
  step(call: StepCall): Promise<pb.StepReply>;
  /** With `frees`, the result ends its task, and makes room for another. */
  report(result: Result, frees: boolean): Promise<void>;
}
