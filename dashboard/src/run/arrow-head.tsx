import type { ReactNode } from "react";

export function ArrowHead({ id }: { id: string }): ReactNode {
  return (
    <marker
      id={id}
      markerUnits="userSpaceOnUse"
      markerWidth={7}
      markerHeight={8}
      refX={7}
      refY={4}
      orient="auto"
    >
      <polygon points="0,0.5 7,4 0,7.5" />
    </marker>
  );
}
