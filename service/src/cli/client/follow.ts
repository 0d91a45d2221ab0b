import { WeirError } from "@weir/sdk";
import { explainRun } from "@weir/sdk/explain";
import * as pb from "@weir/sdk/proto";
import { eventLine, fieldsOf, runJson } from "../terminal/format.js";
import { answerCommands } from "../terminal/gate.js";
import { note, print, showProgress } from "../terminal/text.js";
import { exitAs, type Session } from "./session.js";

/** The service has answered once by now, so a silence is likelier a restart than a wrong address. */
export const RETRY_FOR_MS = 60_000;
const ENDED = [pb.RunStatus.COMPLETED, pb.RunStatus.FAILED, pb.RunStatus.CANCELLED];

export function printEvent({ flags }: Session, event: pb.RunEvent): void {
  print(flags.json ? JSON.stringify(fieldsOf(pb.RunEventSchema, event)) : eventLine(event));
}

async function* updates(session: Session, id: string, after: bigint): AsyncGenerator<pb.WatchRunResponse> {
  const weir = session.connect(RETRY_FOR_MS);
  const request = { run: { case: "runId" as const, value: id }, afterSequence: after };
  for (;;) {
    let heard = false;
    try {
      for await (const update of weir.stream(pb.WorkflowService.method.watchRun, request)) {
        heard = true;
        request.afterSequence = update.events.at(-1)?.sequence ?? request.afterSequence;
        yield update;
      }
    } catch (error) {
      // Up to its first message, the SDK has retried the stream already.
      if (!heard || !(error instanceof WeirError) || error.code !== "unavailable") throw error;
    }
  }
}

/** Shows the run's progress until it ends, sets the exit code by that end, and returns the run as it ended. */
export async function follow(session: Session, first: pb.Run, withEvents: boolean): Promise<pb.Run> {
  const progress = session.flags.json ? (): void => {} : showProgress;
  const after = withEvents ? BigInt(session.flags.after ?? 0) : first.sequence;
  let latest = first;
  let shownVisitId: string | undefined;
  try {
    for await (const { events, run } of updates(session, first.id, after)) {
      progress("");
      if (withEvents) for (const event of events) printEvent(session, event);
      latest = run ?? latest;
      if (run && ENDED.includes(run.status)) break;
      const commands = answerCommands(latest);
      if (commands.length > 0 && latest.wait?.visitId !== shownVisitId) {
        shownVisitId = latest.wait?.visitId;
        note(explainRun(latest));
        note(`Answer with: ${commands.join(", or ")}`);
      }
      progress(explainRun(latest));
    }
  } finally {
    progress("");
  }
  exitAs(latest);
  return latest;
}

export async function watch(session: Session): Promise<void> {
  const run = await follow(session, await session.getRun(), true);
  print(session.flags.json ? runJson(run) : explainRun(run));
}
