import { fromJsonString, toJsonString } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import { membersOf, objectOf } from "../../engine/json/text.js";
import { unknownHash } from "../../runtime/definitions.js";
import { type Call, onceSent } from "../route.js";
import { namespaceOf, readRef, validate } from "../validate.js";
import { eventView } from "../views/event-view.js";
import { takeBounded } from "../../runtime/batcher.js";
import { MESSAGE_BYTES, weigh } from "./messages.js";
import { type Services, statusView } from "./services.js";

const DEFAULT_PAGE = 100;
const LARGEST_PAGE = 1000;
/** In UTF-16 units, each of which takes three bytes at most. */
const PIECE_LENGTH = 256 * 1024;
const PROTO_NAMES = { useProtoFieldName: true };

export async function listEvents(
  { runtime, admission }: Services,
  request: pb.ListEventsRequest,
  call: Call,
): Promise<pb.ListEventsResponse> {
  validate(pb.ListEventsRequestSchema, request);
  const ref = readRef(namespaceOf(call), request.run);
  const after = Number(request.afterSequence);
  const size = Math.min(request.pageSize || DEFAULT_PAGE, LARGEST_PAGE);
  return admission.run(admission.lists.of(call), 0, async () => {
    const head = await runtime.history.headAfter(ref, after);
    const reader = runtime.history.reader(head, after);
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
      more: after + events.length < head.run.sequence,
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
  call: Call,
): AsyncGenerator<pb.ExportRunResponse> {
  validate(pb.ExportRunRequestSchema, request);
  const { history } = services.runtime;
  const ref = readRef(namespaceOf(call), request.run);
  const place = await services.admission.exports.of(call).enter();
  try {
    const head = await history.headAfter(ref, 0);
    const { plan, state } = head.run;
    const status = { ...(await statusView(services, head.run)), stateJson: "" };
    const fields = toJsonString(pb.RunSchema, status, { ...PROTO_NAMES, alwaysEmitImplicit: true });
    const shown = membersOf(fields).filter(([key]) => key !== "state_json");
    yield* piecesOf(
      objectOf([...shown, ["definition", plan.canonicalJson], ["state", state.json], ["events", "["]]).slice(
        0,
        -1,
      ),
    );
    const reader = history.reader(head, 0);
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
  { runtime, admission }: Services,
  request: pb.GetDefinitionRequest,
  call: Call,
): Promise<pb.GetDefinitionResponse> {
  validate(pb.GetDefinitionRequestSchema, request);
  const namespace = namespaceOf(call);
  const plan = await admission.run(admission.commands.of(call), 0, () =>
    runtime.definitions.byHash(namespace, request.definitionHash),
  );
  if (!plan) throw unknownHash();
  return {
    $typeName: "weir.v1.GetDefinitionResponse",
    definition: fromJsonString(pb.WorkflowSchema, plan.canonicalJson),
  };
}
