import { type ComponentProps, type ReactNode, useEffect, useRef } from "react";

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

/** A field that takes on each new `text`, and keeps the keyboard's focus while it does. */
export function FollowingInput({
  text = "",
  ...props
}: ComponentProps<"input"> & { text?: string }): ReactNode {
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    if (input.current) input.current.value = text;
  }, [text]);
  return <input ref={input} {...props} />;
}
