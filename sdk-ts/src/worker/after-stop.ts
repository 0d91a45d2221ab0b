import * as pb from "../proto.js";
import type { Connection } from "../transport/connection.js";
import { encode } from "../transport/messages.js";
import { fieldsOf, type Parcel } from "./parcel.js";

const { heartbeat, reportTasks } = pb.WorkerService.method;

/** Sends a parcel of a worker that has closed its streams, for a handler that has outlived it. */
export async function sendAfterStop(connection: Connection, parcel: Parcel): Promise<void> {
  const { results, heartbeats: tokens, costs } = fieldsOf(parcel);
  await (results.length > 0
    ? connection.unary(reportTasks, encode(reportTasks.input, { results }))
    : connection.unary(heartbeat, encode(heartbeat.input, { tokens, costs })));
}
