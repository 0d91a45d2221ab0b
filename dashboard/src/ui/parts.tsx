import type { Timestamp } from "@bufbuild/protobuf/wkt";
import { ConnectError } from "@connectrpc/connect";
import type { UseQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { digits, msOf } from "../format.js";

export function Panel(props: { title: string; aside?: ReactNode; children: ReactNode }): ReactNode {
  return (
    <section className="panel" aria-label={props.title}>
      <header>
        <h2>{props.title}</h2>
        {props.aside}
      </header>
      {props.children}
    </section>
  );
}

export function Empty({ children }: { children: ReactNode }): ReactNode {
  return <p className="empty">{children}</p>;
}

export function messageOf(error: unknown): string {
  const { cause, rawMessage } = ConnectError.from(error);
  // What fetch throws when there is no answer, in each browser's own words.
  return cause instanceof TypeError ? `The service cannot be reached (${rawMessage}).` : rawMessage;
}

export function Problem({ error }: { error: unknown }): ReactNode {
  if (!error) return null;
  return (
    <p role="alert" className="problem">
      {messageOf(error)}
    </p>
  );
}

/** What was last loaded stays in view, under the error, when loading it again fails. */
export function Loaded<T>(props: { query: UseQueryResult<T>; children: (data: T) => ReactNode }): ReactNode {
  const { data, error } = props.query;
  return (
    <>
      <Problem error={error} />
      {data === undefined ? !error && <Empty>Loading…</Empty> : props.children(data)}
    </>
  );
}

export function Time({ time }: { time: Timestamp | undefined }): ReactNode {
  if (!time) return null;
  const date = new Date(msOf(time));
  const today = date.toDateString() === new Date().toDateString();
  // Swedish dates have the form of ISO 8601.
  return (
    <time dateTime={date.toISOString()} title={date.toISOString()}>
      {today ? date.toLocaleTimeString("sv") : date.toLocaleString("sv")}
    </time>
  );
}

interface GaugeProps {
  label: string;
  used: number | bigint;
  reserved?: number | bigint;
  limit: number | bigint | undefined;
  broken?: boolean;
}

export function Gauge({ label, used, reserved = 0, limit, broken }: GaugeProps): ReactNode {
  const share = (amount: number | bigint): number =>
    amount ? Math.min(Number(amount) / Number(limit), 1) : 0;
  const tone = broken ? "bad" : share(used) + share(reserved) >= 0.8 ? "waiting" : "busy";
  const amounts = `${digits(used)}${reserved ? ` + ${digits(reserved)} reserved` : ""}`;
  return (
    <div className={`gauge ${tone}`}>
      <span>{label}</span>
      <span className="amount">
        {amounts} <span className="muted">{limit === undefined ? "/ no limit" : `/ ${digits(limit)}`}</span>
      </span>
      {limit !== undefined && (
        <div
          className="bar"
          role="meter"
          aria-label={label}
          aria-valuenow={Number(used)}
          aria-valuemax={Number(limit)}
          aria-valuetext={`${amounts} of ${digits(limit)}`}
        >
          <i style={{ width: `${share(used) * 100}%` }} />
          <i className="hatched" style={{ width: `${share(reserved) * 100}%` }} />
        </div>
      )}
    </div>
  );
}
