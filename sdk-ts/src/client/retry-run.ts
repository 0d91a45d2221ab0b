import { hasCode, WeirError } from "../errors.js";
import * as pb from "../proto.js";
import type { Connection } from "../transport/connection.js";
import { encode } from "../transport/messages.js";
import { runOf } from "./result.js";
import { watchOnce } from "./watch.js";

/**
 * Resumes a failed run. The call has no key, and a run that was resumed may fail again at once, so after
 * a lost answer only the history can tell whether to send it again.
 */
export async function retryRun(
  connection: Connection,
  before: pb.Run,
  signal: AbortSignal | undefined,
): Promise<pb.Run> {
  const selector = { case: "runId", value: before.id } as const;
  const request = encode(pb.RetryRunRequestSchema, { run: selector });

  async function findRetried(): Promise<pb.Run | undefined> {
    let retried = false;
    for await (const { events, run } of watchOnce(connection, selector, before.sequence, signal)) {
      retried ||= events.some((event) => event.kind.case === "runRetried");
      if (run) return retried ? run : undefined;
    }
    throw new WeirError("unavailable", "the stream closed before it had caught up");
  }

  let attempts = 0;
  return connection.retrying(async () => {
    const inDoubt = attempts++ > 0;
    const retried = inDoubt ? await findRetried() : undefined;
    if (retried) return retried;
    try {
      return runOf(await connection.unary(pb.WorkflowService.method.retryRun, request, { signal }));
    } catch (error) {
      // The earlier call may have landed after the look at the history.
      const overtaken = inDoubt && hasCode(error, "failed_precondition") ? await findRetried() : undefined;
      if (overtaken) return overtaken;
      throw error;
    }
  }, signal);
}
