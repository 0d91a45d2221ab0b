import { create } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import { Refusal, invalid } from "../../engine/support/errors.js";
import { type ArtifactOwner, byId } from "../../runtime/replica.js";
import { onceSent } from "../route.js";
import { RpcCall } from "../rpc-call.js";
import { readRef } from "../validate.js";
import { artifactView } from "../views/run-view.js";
import { Services } from "./services.js";
import { readToken } from "./worker-messages.js";

/** A transfer that gets no bytes for this long gives up its place. */
const STALLED_AFTER_MS = 30_000;

function readOwner({ namespace }: RpcCall, { run }: pb.ArtifactRef): ArtifactOwner {
  if (run.case !== "token") return { ref: readRef(namespace, run) };
  const { runId, item, sequence } = readToken(run.value, "artifact.token");
  return { ref: byId(namespace, runId), lease: { item, sequence } };
}

async function* piecesOf(
  { runtime }: Services,
  first: pb.WriteArtifactRequest,
  call: RpcCall,
): AsyncGenerator<Uint8Array> {
  const requests = (call.requests as AsyncIterable<pb.WriteArtifactRequest>)[Symbol.asyncIterator]();
  const next = (): Promise<IteratorResult<pb.WriteArtifactRequest>> =>
    new Promise((resolve, reject) => {
      const stalled = (): void =>
        reject(new Refusal("unavailable", "the artifact was not stored: its bytes stopped coming"));
      void requests
        .next()
        .then(resolve, reject)
        .finally(runtime.context.host.setTimer(STALLED_AFTER_MS, stalled));
    });
  for (let request = first; ;) {
    yield request.data;
    if (request.last) return;
    const read = await next();
    if (read.done) throw invalid("last", "the requests ended without it, so the artifact was not stored");
    if ((request = read.value).artifact) throw invalid("artifact", "belongs in the first request only");
  }
}

export async function writeArtifact(
  services: Services,
  first: pb.WriteArtifactRequest,
  call: RpcCall,
): Promise<pb.WriteArtifactResponse> {
  if (!first.artifact) throw invalid("artifact", "is required in the first request");
  const owner = readOwner(call, first.artifact);
  const details = { name: first.artifact.name, contentType: first.contentType || "application/octet-stream" };
  const place = await call.room.enter();
  try {
    const stored = await services.runtime.artifacts.write(
      owner,
      details,
      piecesOf(services, first, call),
      call.actor,
    );
    return { $typeName: "weir.v1.WriteArtifactResponse", artifact: artifactView(stored, stored.timeMs) };
  } finally {
    place.leave();
  }
}

export async function* readArtifact(
  { runtime: { artifacts } }: Services,
  { artifact: ref = create(pb.ArtifactRefSchema) }: pb.ReadArtifactRequest,
  call: RpcCall,
): AsyncGenerator<pb.ReadArtifactResponse> {
  const $typeName = "weir.v1.ReadArtifactResponse";
  const owner = readOwner(call, ref);
  const place = await call.room.enter();
  try {
    const stored = await artifacts.find(owner, ref.name);
    yield { $typeName, artifact: artifactView(stored, stored.timeMs), data: new Uint8Array() };
    let bytes = 0;
    for await (const data of artifacts.read(stored)) {
      bytes += data.length;
      yield { $typeName, data };
    }
    // GridFS ends a file whose pieces are being deleted as if it were whole.
    if (bytes < stored.bytes)
      throw new Refusal("unavailable", "the artifact was replaced or deleted meanwhile; read it again");
  } finally {
    onceSent(call, () => place.leave());
  }
}
