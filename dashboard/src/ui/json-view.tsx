import { type ReactNode, useMemo } from "react";
import { membersOf } from "../json-text.js";
import { Fold, LongText, Some } from "./lazy.js";

const INLINE_CHARACTERS = 36;

/** The members of an object or array, as a tree that is read only as far as it is opened. */
export function JsonView({ json }: { json: string }): ReactNode {
  const members = useMemo(() => membersOf(json) ?? [], [json]);
  if (members.length === 0) return <div className="json muted">{json}</div>;
  return <Some of={members}>{([name, value], at) => <JsonMember key={at} name={name} json={value} />}</Some>;
}

export function JsonMember({ name, json }: { name: string; json: string }): ReactNode {
  const key = (
    <span className="key">
      <LongText text={name || '""'} />:{" "}
    </span>
  );
  if (/^[[{]/.test(json) && json.length > INLINE_CHARACTERS) {
    const summary = (
      <>
        {key}
        <span className="muted">{json.slice(0, 200)}</span>
      </>
    );
    return (
      <Fold className="json" summary={summary}>
        {() => <JsonView json={json} />}
      </Fold>
    );
  }
  return (
    <div className="json leaf">
      {key}
      <span className={json.startsWith('"') ? "string" : "literal"}>
        <LongText text={json} />
      </span>
    </div>
  );
}
