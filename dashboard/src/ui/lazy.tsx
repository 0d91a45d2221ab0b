import { type ReactNode, useState } from "react";
import { digits } from "../format.js";

interface FoldProps {
  summary: ReactNode;
  className?: string;
  children: () => ReactNode;
}

/** Draws its content only while it is open. */
export function Fold({ summary, className, children }: FoldProps): ReactNode {
  const [open, setOpen] = useState(false);
  return (
    <details className={className} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{summary}</summary>
      {open && <div className="folded">{children()}</div>}
    </details>
  );
}

interface SomeProps<T> {
  of: readonly T[];
  atOnce?: number;
  children: (item: T, index: number) => ReactNode;
}

/** Draws the first few of a list, and more on request. */
export function Some<T>({ of, atOnce = 50, children }: SomeProps<T>): ReactNode {
  const [shown, setShown] = useState(atOnce);
  return (
    <>
      {of.slice(0, shown).map(children)}
      {of.length > shown && (
        <button className="link" onClick={() => setShown(shown + atOnce)}>
          Show more ({digits(of.length - shown)} left)
        </button>
      )}
    </>
  );
}

export function LongText({ text }: { text: string }): ReactNode {
  const [shown, setShown] = useState(400);
  return (
    <>
      {text.slice(0, shown)}
      {text.length > shown && (
        <button className="link" onClick={() => setShown(shown * 10)}>
          … {digits(text.length - shown)} more characters
        </button>
      )}
    </>
  );
}
