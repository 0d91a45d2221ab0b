import * as pb from "@weir/sdk/proto";
import { invalid } from "../../engine/support/errors.js";
import { isRunId } from "../../engine/support/ids.js";
import { takeBounded } from "../../runtime/replica.js";
import type { ListCursor } from "../../store/store.js";
import type { RpcCall } from "../rpc-call.js";
import { fittedView, weigh } from "./messages.js";
import type { Services } from "./services.js";

const DEFAULT_PAGE = 50;
const LARGEST_PAGE = 500;
const PAGE_BYTES = 4_000_000;

const ALL_STATUSES = pb.RunStatusSchema.values.map(({ number }): pb.RunStatus => number).filter(Boolean);

function readPageToken(token: string): ListCursor | undefined {
  if (!token) return undefined;
  const [, createdUs, runId = ""] = /^(\d{1,16})-(.*)$/.exec(token) ?? [];
  if (!isRunId(runId)) throw invalid("page_token", "is not a next_page_token from ListRuns");
  return { createdUs: Number(createdUs), runId };
}

export async function listRuns(
  { runtime }: Services,
  request: pb.ListRunsRequest,
  call: RpcCall,
): Promise<pb.ListRunsResponse> {
  const query = {
    namespace: call.namespace,
    statuses: request.statuses.length > 0 ? [...new Set(request.statuses)] : ALL_STATUSES,
    workflowName: request.workflowName || undefined,
    labels: Object.entries(request.labels),
    parentId: request.startedByRunId || undefined,
    undoFailed: request.compensationFailed || undefined,
    after: readPageToken(request.pageToken),
    limit: Math.min(request.pageSize || DEFAULT_PAGE, LARGEST_PAGE),
  };
  const { found, next } = await call.admit(0, () =>
    runtime.lister.list(query, (run) => ({
      runId: run.id,
      createdUs: run.origin.createdUs,
      view: fittedView(run, false),
    })),
  );
  const page = takeBounded(found, LARGEST_PAGE, PAGE_BYTES, ({ view }) => weigh(view));
  const last = found.length > 0 ? page.at(-1) : next;
  return {
    $typeName: "weir.v1.ListRunsResponse",
    runs: page.map(({ view }) => view),
    nextPageToken: last ? `${String(last.createdUs)}-${last.runId}` : "",
  };
}
