import { explainRun } from "@weir/sdk/explain";
import * as pb from "@weir/sdk/proto";
import { at, readEnum, splitPair } from "../files/values.js";
import { runJson, statusLines, statusText, timeText } from "../terminal/format.js";
import { commandsFor, gateOf } from "../terminal/gate.js";
import { note, print, printable } from "../terminal/text.js";
import { printEvent } from "./follow.js";
import { exitAs, type Session } from "./session.js";

const methods = pb.WorkflowService.method;
const LARGEST_PAGE = 500;

type Filter = Partial<
  Pick<pb.ListRunsRequest, "workflowName" | "statuses" | "labels" | "startedByRunId" | "compensationFailed">
>;

export async function status(session: Session): Promise<void> {
  const run = await session.getRun();
  (session.flags.json ? [runJson(run)] : statusLines(run)).forEach(print);
  exitAs(run);
}

/** Asks for one run beyond the limit, to know whether there are more. */
async function find(
  { weir }: Session,
  filter: Filter,
  limit: number,
): Promise<{ runs: pb.Run[]; more: boolean }> {
  const runs: pb.Run[] = [];
  let pageToken = "";
  do {
    const pageSize = Math.min(limit + 1 - runs.length, LARGEST_PAGE);
    const page = await weir.call(methods.listRuns, { ...filter, pageSize, pageToken });
    runs.push(...page.runs);
    pageToken = page.nextPageToken;
  } while (pageToken && runs.length <= limit);
  return { runs: runs.slice(0, limit), more: runs.length > limit };
}

export async function list(session: Session): Promise<void> {
  const {
    workflow,
    status: statuses = [],
    label = [],
    startedBy,
    compensationFailed,
    limit = 0,
  } = session.flags;
  const filter = {
    workflowName: workflow,
    statuses: statuses
      .flatMap((names) => names.split(","))
      .map((name) => at("--status", () => readEnum(pb.RunStatusSchema, name.trim()).number)),
    labels: Object.fromEntries(label.map(splitPair)),
    startedByRunId: startedBy,
    compensationFailed,
  };
  const { runs, more } = await find(session, filter, limit);
  session.showTable(
    pb.RunSchema,
    runs,
    {
      RUN: (run) => run.id,
      WORKFLOW: (run) => run.workflowName,
      STATUS: statusText,
      STEP: (run) => run.currentStep,
      ...(runs.some(gateOf) && { VISIT: (run: pb.Run) => gateOf(run) && run.wait?.visitId }),
      COST: (run) => run.budget?.usage?.costUnits,
      DISPATCHED: (run) => timeText(run.createTime),
      KEY: (run) => run.idempotencyKey,
    },
    (run) => runJson(run),
  );
  for (const gate of new Set(session.flags.json ? [] : runs.map(gateOf))) {
    if (gate) note(`To give ${gate.needs}: ${commandsFor(gate, "<run> --visit <id>").join(", or ")}`);
  }
  if (!session.flags.json && runs.some(({ compensation }) => compensation?.failedCount))
    note("To try failed compensations again: weir retry <run>");
  if (more) note("There are more runs; raise --limit to see them.");
}

export async function history(session: Session): Promise<void> {
  const request = {
    run: session.run,
    afterSequence: BigInt(session.flags.after ?? 0),
    pageSize: LARGEST_PAGE,
  };
  for (;;) {
    const { events, more } = await session.weir.call(methods.listEvents, request);
    for (const event of events) printEvent(session, event);
    if (!more) return;
    request.afterSequence = events.at(-1)?.sequence ?? request.afterSequence;
  }
}

export async function tree(session: Session): Promise<void> {
  const root = await session.getRun();
  const children = new Map<string, pb.Run[]>();
  // Level by level, so that the limit cuts off the deepest runs. The loop also visits what it appends.
  const found = [root];
  for (const { id, budget } of found) {
    if (!budget?.usage?.startedWorkflows) continue;
    const room = Math.max((session.flags.limit ?? 0) - found.length, 0);
    const { runs, more } = await find(session, { startedByRunId: id }, room);
    children.set(id, runs.reverse());
    for (const run of runs) found.push(run);
    if (!more) continue;
    note("The tree has more runs than are shown; raise --limit to see them.");
    break;
  }
  const draw = (run: pb.Run, branch: string, indent: string): void => {
    const { costUnits = 0, tree: total } = run.budget?.usage ?? {};
    const cost = `cost ${costUnits}${total?.costUnits ? ` (tree ${total.costUnits})` : ""}`;
    print(
      session.flags.json
        ? runJson(run)
        : `${branch}${run.id}  ${run.workflowName}  ${cost}  ${explainRun(run)}`,
    );
    children.get(run.id)?.forEach((child, index, all) => {
      const last = index === all.length - 1;
      draw(child, indent + (last ? "└─ " : "├─ "), indent + (last ? "   " : "│  "));
    });
  };
  draw(root, "", "");
}

export async function exportRun({ weir, run }: Session): Promise<void> {
  for await (const { jsonPiece } of weir.stream(methods.exportRun, { run })) {
    process.stdout.write(printable(jsonPiece));
  }
  print("");
}
