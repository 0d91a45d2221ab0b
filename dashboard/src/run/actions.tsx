import { useMutation } from "@tanstack/react-query";
import type { Run } from "@weir/sdk/proto";
import { type ReactNode, useEffect, useRef, useState } from "react";
import { reload } from "../api/queries.js";
import { usePlace } from "../place.js";
import { type Field, Form } from "../ui/form.js";
import { Problem } from "../ui/parts.js";
import { type Action, actionsFor } from "./action-list.js";

interface Chosen {
  action: Action;
  callId: string;
}

// crypto.randomUUID is missing from pages that are served over plain HTTP.
const newCallId = (): string => `dashboard-${crypto.getRandomValues(new BigUint64Array(2)).join("-")}`;

export function Actions({ run }: { run: Run }): ReactNode {
  const { api } = usePlace();
  const dialog = useRef<HTMLDialogElement>(null);
  // Holds the run as it was at the click, so that an answer never goes to a gate that the user has not seen.
  const [asking, setAsking] = useState<Chosen>();
  const call = useMutation({
    mutationFn: ({ action, callId, field }: Chosen & { field: Field }) =>
      action.send(api.workflows, field, callId),
    onSuccess: () => dialog.current?.close(),
    onSettled: () => reload("run"),
  });
  useEffect(() => {
    if (asking) dialog.current?.showModal();
  }, [asking]);

  function choose(action: Action): void {
    const chosen = { action, callId: newCallId() };
    call.reset();
    if (action.form) setAsking(chosen);
    else call.mutate({ ...chosen, field: () => "" });
  }

  return (
    <div className="row" role="group" aria-label="Actions">
      {!call.variables?.action.form && <Problem error={call.error} />}
      {actionsFor(run).map((action) => (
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
            <Problem error={call.error} />
            <div className="row end">
              <button type="button" onClick={() => dialog.current?.close()}>
                Close
              </button>
              <button className={asking.action.look ?? "primary"} disabled={call.isPending}>
                {asking.action.confirm ?? asking.action.name}
              </button>
            </div>
          </Form>
        )}
      </dialog>
    </div>
  );
}
