import { strictEqual } from "node:assert";
import { create, fromBinary, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { Client, credentials, Metadata } from "@grpc/grpc-js";
import * as pb from "@weir/sdk/proto";
import type { Counter } from "./workflows.js";

export type Dispatch = (
  request: MessageInitShape<typeof pb.DispatchRequestSchema>,
) => Promise<pb.DispatchResponse>;

/** What a generated grpc-js stub does: one unary call, with the generated messages. */
export function grpcDispatch(address: string): Dispatch {
  const client = new Client(address, credentials.createInsecure());
  const metadata = new Metadata();
  if (process.env.WEIR_TOKEN) metadata.set("authorization", `Bearer ${process.env.WEIR_TOKEN}`);
  const { name, input, output } = pb.WorkflowService.method.dispatch;
  return (request) =>
    new Promise((resolve, reject) => {
      client.makeUnaryRequest(
        `/${pb.WorkflowService.typeName}/${name}`,
        (message: pb.DispatchRequest) => Buffer.from(toBinary(input, message)),
        (bytes) => fromBinary(output, bytes),
        create(input, request),
        metadata,
        (error, response) => (response ? resolve(response) : reject(error)),
      );
    });
}

/** Runs a registered workflow in one call, which is held until the run has ended. */
export async function runInOneCall(
  dispatch: Dispatch,
  key: string,
  size: number,
  n: number,
): Promise<number> {
  const { run } = await dispatch({
    target: { case: "workflow", value: { name: `steps${size}` } },
    initialState: { case: "inputJson", value: JSON.stringify({ n }) },
    idempotencyKey: key,
    wait: { seconds: 25n },
  });
  strictEqual(run?.status, pb.RunStatus.COMPLETED);
  return (JSON.parse(run.stateJson) as Counter).n;
}
