import { useMutation } from "@tanstack/react-query";
import type { Run } from "@weir/sdk/proto";
import { type ReactNode, useEffect, useRef, useState } from "react";
import { byId, findRun } from "../api/api.js";
import { reload, useLoad } from "../api/queries.js";
import { usePlace } from "../place.js";
import { type Field, Form } from "../ui/form.js";
import { Problem } from "../ui/parts.js";
import { type Action, actionsFor } from "./action-list.js";
import { limitHolderOf } from "./limits.js";

interface Chosen {
  action: Action;
  callId: string;
}

const MOVED_ON = new Error(
  "The run has moved on since this form was opened, so it takes no answer from it. Close the form to see where the run is.",
);

// crypto.randomUUID is missing from pages that are served over plain HTTP.
const newCallId = (): string => `dashboard-${crypto.getRandomValues(new BigUint64Array(2)).join("-")}`;

function useLimitHolder(run: Run): Run | undefined {
  const id = limitHolderOf(run);
  const { data } = useLoad(
    ["run", run.id, "limit holder", id],
    async (api, signal) => ({ holder: id === run.id ? undefined : await findRun(api, byId(id), signal) }),
    ({ holder }) => !holder,
  );
  return data?.holder;
}

export function Actions({ run, signalRule }: { run: Run; signalRule?: string }): ReactNode {
  const { api } = usePlace();
  const limitHolder = useLimitHolder(run);
  const group = useRef<HTMLDivElement>(null);
  const dialog = useRef<HTMLDialogElement>(null);
  // Holds the run as it was at the click, so that an answer never goes to a gate that the user has not seen.
  const [asking, setAsking] = useState<Chosen>();
  const call = useMutation({
    mutationFn: ({ action, callId, field }: Chosen & { field: Field }) =>
      action.send(api.workflows, field, callId),
    onSuccess() {
      dialog.current?.close();
      // Most actions remove their own button, and the keyboard's focus would go with it.
      group.current?.focus();
    },
    onSettled: () => reload("run"),
  });
  useEffect(() => {
    if (asking) dialog.current?.showModal();
  }, [asking]);

  const shownVisitId = asking?.action.visitId;
  // An answer of this form's own moves the run on too.
  const movedOn =
    Boolean(shownVisitId) && shownVisitId !== run.wait?.visitId && !call.isPending && !call.isSuccess;

  function choose(action: Action): void {
    const chosen = { action, callId: newCallId() };
    call.reset();
    if (action.form) setAsking(chosen);
    else call.mutate({ ...chosen, field: () => "" });
  }

  return (
    <div ref={group} tabIndex={-1} className="row" role="group" aria-label="Actions">
      {!call.variables?.action.form && <Problem error={call.error} />}
      {actionsFor(run, { limitHolder, signalRule }).map((action) => (
        <button key={action.name} className={action.look} onClick={() => choose(action)}>
          {action.name}
        </button>
      ))}
      <dialog ref={dialog} aria-label={asking?.action.name} onClose={() => setAsking(undefined)}>
        {asking && (
          <Form className="stack" onSend={(field) => call.mutate({ ...asking, field })}>
            <h2>
              {asking.action.name} <span className="muted">{run.workflowName}</span>
            </h2>
            {asking.action.form}
            <Problem error={movedOn ? MOVED_ON : call.error} />
            <div className="row end">
              <button type="button" onClick={() => dialog.current?.close()}>
                Close
              </button>
              <button className={asking.action.look ?? "primary"} disabled={call.isPending || movedOn}>
                {asking.action.confirm ?? asking.action.name}
              </button>
            </div>
          </Form>
        )}
      </dialog>
    </div>
  );
}
