import { fromJson } from "@bufbuild/protobuf";
import * as pb from "@weir/sdk/proto";
import type { ReactNode } from "react";
import { type Api, byId } from "../api/api.js";
import { digits, shortId } from "../format.js";
import type { Field } from "../ui/form.js";
import { LongText } from "../ui/lazy.js";
import { failedToUndo, isFinal } from "../ui/status.js";
import { limitsOf } from "./limits.js";

export interface Action {
  name: string;
  look?: "primary" | "danger";
  /** The words on the dialog's button, if not the name. */
  confirm?: string;
  /** The dialog's content. Without any, the action is taken at once. */
  form?: ReactNode;
  /** For an answer: the visit of the gate that its form shows. */
  visitId?: string;
  /** `callId` stays the same when the user tries again, so that the run takes the call once. */
  send(workflows: Api["workflows"], field: Field, callId: string): Promise<unknown>;
}

export interface Surroundings {
  /** The ancestor whose tree limit stopped the run. */
  limitHolder?: pb.Run;
  /** Which signals the current step takes, if not all. */
  signalRule?: string;
}

/** What can be done to a run as it now stands. */
export function actionsFor(run: pb.Run, { limitHolder, signalRule }: Surroundings): Action[] {
  const ref = byId(run.id);
  const retry: Action["send"] = (workflows, _field, retryId) => workflows.retryRun({ ...ref, retryId });
  const redo: Action[] = failedToUndo(run)
    ? [{ name: "Retry compensation", look: "primary", send: retry }]
    : [];
  if (isFinal(run.status)) return redo;
  const rescues = limitHolder && isOverBudget(limitHolder, run) ? [budget(run, limitHolder)] : [];
  const steering: Partial<Record<pb.RunStatus, Action[]>> = {
    // A run that was undone cannot resume.
    [pb.RunStatus.FAILED]: run.compensation
      ? redo
      : [
          {
            name: "Retry",
            look: isOverBudget(run) || rescues.length > 0 ? undefined : "primary",
            send: retry,
          },
        ],
    [pb.RunStatus.PAUSED]: [
      { name: "Resume", look: "primary", send: (workflows) => workflows.resumeRun(ref) },
    ],
    [pb.RunStatus.COMPENSATING]: [],
  };
  const pause: Action = { name: "Pause", send: (workflows) => workflows.pauseRun(ref) };
  return [
    ...answers(run),
    ...(steering[run.status] ?? [pause]),
    signal(run, signalRule),
    ...rescues,
    budget(run),
    cancel(run),
  ];
}

const isOverBudget = (holder: pb.Run, stopped?: pb.Run): boolean =>
  limitsOf(holder, stopped).some(({ needed }) => needed !== undefined);

const DATA = (
  <label>
    Data, as a JSON object
    <textarea name="data" rows={4} placeholder="{}" />
  </label>
);

/** Sent as typed: parsing it here would round long numbers. */
const payloadOf = (field: Field): { case: "dataJson"; value: string } => ({
  case: "dataJson",
  value: field("data").trim() || "{}",
});

function answers({ id, wait, currentStep: step }: pb.Run): Action[] {
  if (wait?.type !== pb.WaitType.GATE) return [];
  const { visitId } = wait;
  const action = (name: string, answer: pb.GateAnswer, look: Action["look"]): Action => ({
    name,
    look,
    visitId,
    form: (
      <>
        {wait.name && <b className="mono">{wait.name}</b>}
        <p>{wait.prompt || `The run is waiting at "${step}".`}</p>
        {DATA}
      </>
    ),
    send: (workflows, field, answerId) =>
      workflows.answerGate({ ...byId(id), answer, visitId, answerId, payload: payloadOf(field) }),
  });
  if (wait.gateKind === pb.GateKind.INPUT) return [action("Give input", pb.GateAnswer.INPUT, "primary")];
  const approve = action("Approve", pb.GateAnswer.APPROVE, "primary");
  if (wait.gateKind !== pb.GateKind.DECISION) return [approve];
  return [approve, action("Reject", pb.GateAnswer.REJECT, "danger")];
}

function signal({ id, wait }: pb.Run, rule?: string): Action {
  const awaited = wait?.type === pb.WaitType.SIGNAL ? wait.remaining : [];
  return {
    name: "Send signal",
    look: awaited.length > 0 ? "primary" : undefined,
    form: (
      <>
        <label>
          Name
          <input name="name" required list="signals" defaultValue={awaited.length === 1 ? awaited[0] : ""} />
        </label>
        <datalist id="signals">
          {awaited.map((name) => (
            <option key={name} value={name} />
          ))}
        </datalist>
        {rule && (
          <p>
            <LongText text={rule} />
          </p>
        )}
        {DATA}
      </>
    ),
    send: (workflows, field, signalId) =>
      workflows.signal({ ...byId(id), name: field("name"), signalId, payload: payloadOf(field) }),
  };
}

function budget(run: pb.Run, holder: pb.Run = run): Action {
  const own = holder === run;
  const limits = limitsOf(holder, run).filter(({ needed }) => own || needed !== undefined);
  const over = isOverBudget(holder, run);
  return {
    name: own ? "Raise budget" : "Raise tree budget",
    confirm: "Set budget",
    look: over ? "primary" : undefined,
    form: (
      <>
        {!own && (
          <p>
            This limit is set on {holder.workflowName}{" "}
            <code>{holder.idempotencyKey || shortId(holder.id)}</code>, and covers all its descendants.
          </p>
        )}
        {limits.map(({ key, label, limit, used, needed }) => (
          <label key={key} className="limit">
            {label}
            <input
              name={key}
              inputMode="numeric"
              pattern="\d+"
              title="A whole number"
              placeholder="no limit"
              required={limit !== undefined}
              defaultValue={(needed ?? limit)?.toString()}
            />
            {needed === undefined ? (
              <span className="muted">{used !== undefined && `${digits(used)} used`}</span>
            ) : (
              <b className="status bad">needs {digits(needed)} or more</b>
            )}
          </label>
        ))}
        {run.status === pb.RunStatus.FAILED && (
          <label className="inline">
            <input type="checkbox" name="retry" defaultChecked={over} /> Then retry the run
          </label>
        )}
      </>
    ),
    async send(workflows, field, retryId) {
      // The untouched limits are left out, so as not to undo what someone else has set meanwhile.
      const changed = limits.filter(({ key, limit }) => field(key) !== (limit?.toString() ?? ""));
      const json = Object.fromEntries(changed.map(({ key }) => [key, field(key)]));
      if (changed.length > 0)
        await workflows.setBudget({ ...byId(holder.id), budget: fromJson(pb.BudgetSchema, json) });
      if (field("retry")) await workflows.retryRun({ ...byId(run.id), retryId });
    },
  };
}

function cancel({ id }: pb.Run): Action {
  return {
    name: "Cancel run",
    look: "danger",
    form: (
      <>
        <p>A cancelled run cannot be resumed.</p>
        <label>
          Reason
          <input name="reason" />
        </label>
        <label className="inline">
          <input type="checkbox" name="cascade" /> Also cancel all its descendants
        </label>
      </>
    ),
    send: (workflows, field) =>
      workflows.cancelRun({ ...byId(id), reason: field("reason"), cascade: Boolean(field("cascade")) }),
  };
}
