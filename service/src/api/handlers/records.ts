import { fromJsonString, toJsonString } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import { membersOf, objectOf } from "../../engine/json/text.js";
import { takeBounded, unknownHash } from "../../runtime/replica.js";
import { onceSent } from "../route.js";
import type { RpcCall } from "../rpc-call.js";
import { readRef } from "../validate.js";
import { eventView } from "../views/event-view.js";
import { MESSAGE_BYTES, weigh } from "./messages.js";
import { type Services, statusView } from "./services.js";

const DEFAULT_PAGE = 100;
const LARGEST_PAGE = 1000;
/** In UTF-16 units, each of which takes three bytes at most. */
const PIECE_LENGTH = 256 * 1024;
const PROTO_NAMES = { useProtoFieldName: true };

export async function listEvents(
  { runtime }: Services,
  request: pb.ListEventsRequest,
  call: RpcCall,
): Promise<pb.ListEventsResponse> {
  const ref = readRef(call.namespace, request.run);
  const after = Number(request.afterSequence);
  const size = Math.min(request.pageSize || DEFAULT_PAGE, LARGEST_PAGE);
  return call.admit(0, async () => {
    const revision = await runtime.history.revisionAfter(ref, after);
    const reader = runtime.history.reader(revision, after);
    const found: pb.RunEvent[] = [];
    for (let bytes = 0; !reader.caughtUp && found.length < size && bytes < MESSAGE_BYTES;) {
      for (const event of (await reader.page()).slice(0, size).map(eventView)) {
        found.push(event);
        bytes += weigh(event);
      }
    }
    const events = takeBounded(found, size, MESSAGE_BYTES, weigh);
    return {
      $typeName: "weir.v1.ListEventsResponse",
      events,
      more: after + events.length < revision.run.sequence,
    };
  });
}

function* piecesOf(json: string): Generator<pb.ExportRunResponse> {
  for (let from = 0, to; from < json.length; from = to) {
    to = from + PIECE_LENGTH;
    // Not between the halves of a surrogate pair.
    if ((json.codePointAt(to - 1) ?? 0) > 0xffff) to++;
    yield { $typeName: "weir.v1.ExportRunResponse", jsonPiece: json.slice(from, to) };
  }
}

export async function* exportRun(
  services: Services,
  request: pb.ExportRunRequest,
  call: RpcCall,
): AsyncGenerator<pb.ExportRunResponse> {
  const { history } = services.runtime;
  const ref = readRef(call.namespace, request.run);
  const place = await call.room.enter();
  try {
    const revision = await history.revisionAfter(ref, 0);
    const { plan, state } = revision.run;
    const status = { ...(await statusView(services, revision.run)), stateJson: "" };
    const fields = toJsonString(pb.RunSchema, status, { ...PROTO_NAMES, alwaysEmitImplicit: true });
    const shown = membersOf(fields).filter(([key]) => key !== "state_json");
    yield* piecesOf(
      objectOf([...shown, ["definition", plan.canonicalJson], ["state", state.json], ["events", "["]]).slice(
        0,
        -1,
      ),
    );
    const reader = history.reader(revision, 0);
    for (let separator = ""; !reader.caughtUp; separator = ",") {
      const entries = await reader.page();
      yield* piecesOf(
        separator +
          entries.map((entry) => toJsonString(pb.RunEventSchema, eventView(entry), PROTO_NAMES)).join(","),
      );
    }
    yield* piecesOf("]}");
  } finally {
    onceSent(call, () => place.leave());
  }
}

export async function getDefinition(
  { runtime }: Services,
  request: pb.GetDefinitionRequest,
  call: RpcCall,
): Promise<pb.GetDefinitionResponse> {
  const namespace = call.namespace;
  const plan = await call.admit(0, () => runtime.definitions.byHash(namespace, request.definitionHash));
  if (!plan) throw unknownHash();
  return {
    $typeName: "weir.v1.GetDefinitionResponse",
    definition: fromJsonString(pb.WorkflowSchema, plan.canonicalJson),
  };
}
