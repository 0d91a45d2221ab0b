import { WeirError } from "../errors.js";
import * as pb from "../proto.js";
import type { Connection } from "../transport/connection.js";
import { encode } from "../transport/messages.js";
import { fieldsOf, type Parcel } from "./parcel.js";
import type { StepCall } from "./step-calls.js";

const { callStep, heartbeat, reportTasks } = pb.WorkerService.method;

/** Sends a parcel of a worker that has closed its streams, for a handler that has outlived it. */
export async function sendAfterStop(connection: Connection, parcel: Parcel): Promise<void> {
  const { results, heartbeats: tokens, costs } = fieldsOf(parcel);
  await (results.length > 0
    ? connection.unary(reportTasks, encode(reportTasks.input, { results }))
    : connection.unary(heartbeat, encode(heartbeat.input, { tokens, costs })));
}

export async function callAfterStop(connection: Connection, call: StepCall): Promise<pb.StepReply> {
  const { reply } = await connection.unary(callStep, encode(callStep.input, { call }));
  if (!reply) throw new WeirError("internal", "the service answered without a reply");
  return reply;
}
