import { randomUUID } from "node:crypto";
import * as pb from "@weir/sdk/proto";
import { UsageError } from "../exit.js";
import { jsonArgument } from "../files/text.js";
import { fromPairs } from "../files/values.js";
import { note } from "../terminal/text.js";
import type { Action, Session } from "./session.js";

const methods = pb.WorkflowService.method;

/** Without an id, a call that is retried after a lost answer would count twice. */
const idOf = ({ flags }: Session): string => flags.id || randomUUID();

function payloadOf({ flags }: Session): pb.SignalRequest["payload"] {
  return { case: "dataJson", value: jsonArgument(flags.data) };
}

function showDelivery(session: Session, response: pb.SignalResponse | pb.AnswerGateResponse): void {
  const duplicate = response.duplicate && Boolean(session.flags.id);
  if (duplicate) note("The run already had this id, so nothing was stored.");
  session.showRun(response, { duplicate });
}

export async function signal(session: Session): Promise<void> {
  const request = {
    run: session.run,
    name: session.args[0],
    payload: payloadOf(session),
    signalId: idOf(session),
  };
  showDelivery(session, await session.weir.call(methods.signal, request));
}

function answering(answer: pb.GateAnswer): Action {
  return async (session) => {
    const { run, flags, weir } = session;
    // An unset shell variable must not turn an answer to one visit into an answer to whichever is open.
    if (flags.visit === "") throw new UsageError("--visit must not be empty");
    const gate = { step: flags.step, visitId: flags.visit };
    const request = { run, answer, ...gate, payload: payloadOf(session), answerId: idOf(session) };
    showDelivery(session, await weir.call(methods.answerGate, request));
  };
}

export const approve = answering(pb.GateAnswer.APPROVE);
export const reject = answering(pb.GateAnswer.REJECT);
export const input = answering(pb.GateAnswer.INPUT);

export async function cancel(session: Session): Promise<void> {
  const { reason, cascade } = session.flags;
  session.showRun(await session.weir.call(methods.cancelRun, { run: session.run, reason, cascade }));
}

export async function retry(session: Session): Promise<void> {
  session.showRun(await session.weir.call(methods.retryRun, { run: session.run, retryId: idOf(session) }));
}

export async function pause(session: Session): Promise<void> {
  session.showRun(await session.weir.call(methods.pauseRun, { run: session.run }));
}

export async function resume(session: Session): Promise<void> {
  session.showRun(await session.weir.call(methods.resumeRun, { run: session.run }));
}

export async function budget(session: Session): Promise<void> {
  const request = { run: session.run, budget: fromPairs(pb.BudgetSchema, session.args) };
  const response = await session.weir.call(methods.setBudget, request);
  session.showRun(response);
  if (response.run?.status !== pb.RunStatus.FAILED) return;
  const first = response.run.failure?.dependencyIds.length
    ? " Retry the failed runs that it waits for first."
    : "";
  note(`The limits are set. "weir retry" resumes the run.${first}`);
}
