import type { ReactNode } from "react";

/** The text of a form's field, empty if there is none or it is an unticked box. */
export type Field = (name: string) => string;

interface Props {
  className?: string;
  onSend(field: Field): void;
  children: ReactNode;
}

export function Form({ className, onSend, children }: Props): ReactNode {
  return (
    <form
      className={className}
      spellCheck={false}
      onSubmit={(event) => {
        event.preventDefault();
        const data = new FormData(event.currentTarget);
        onSend((name) => (data.get(name) as string | null) ?? "");
      }}
    >
      {children}
    </form>
  );
}
