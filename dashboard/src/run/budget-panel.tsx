import type { Run } from "@weir/sdk/proto";
import type { ReactNode } from "react";
import { digits } from "../format.js";
import { Gauge, Panel } from "../ui/parts.js";
import { limitsOf, type LimitUse } from "./limits.js";

function gaugeOf({ key, label, limit, used, reserved, needed }: LimitUse): ReactNode {
  // Without a limit of its own, the tree's cost leaves the descendants out.
  if (limit === undefined && (used === undefined || key === "maxTreeCostUnits")) return null;
  // Most runs have no artifacts.
  if (limit === undefined && key === "maxArtifactBytes" && !used) return null;
  return (
    <div key={key}>
      {used === undefined ? (
        <div className="gauge">
          <span>{label}</span>
          <span className="amount muted">at most {digits(limit ?? 0)}</span>
        </div>
      ) : (
        <Gauge {...{ label, used, reserved, limit }} broken={needed !== undefined} />
      )}
      {needed !== undefined && <b className="status bad">Needs {digits(needed)}</b>}
    </div>
  );
}

export function BudgetPanel({ run }: { run: Run }): ReactNode {
  return (
    <Panel title="Budget">
      <div className="body stack">{limitsOf(run).map(gaugeOf)}</div>
    </Panel>
  );
}
