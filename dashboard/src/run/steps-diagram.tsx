import { type Run, RunStatus, type Step } from "@weir/sdk/proto";
import { type ReactNode, useState } from "react";
import { count } from "../format.js";
import { toneOf } from "../ui/status.js";
import { ArrowHead } from "./arrow-head.js";
import { jumpsOf, nameOf, summaryOf } from "./step-facts.js";

const STEPS_SHOWN = 12;
const NOTES_SHOWN = 4;
const LANES = 5;
const [LINE_PX, PADDING_PX, GAP_PX, LANE_PX] = [17, 12, 14, 8];

interface Box {
  index: number;
  name: string;
  lines: string[];
  /** The indexes that it may jump to. The end comes after the last step. */
  targets: number[];
  topPx: number;
  heightPx: number;
}

function stackBoxes(steps: Step[], first: number): Box[] {
  const names = [...steps.map(nameOf), "_end"];
  let bottomPx = -GAP_PX;
  return names.slice(first, first + STEPS_SHOWN).map((name, offset) => {
    const index = first + offset;
    const step = steps[index];
    const jumps = step ? jumpsOf(step) : [];
    const notes = [
      ...(step?.when ? [`only if ${step.when}`] : []),
      ...jumps.map(({ to, when }) => `→ ${to === "_end" ? "end" : to} ${when}`),
    ];
    if (notes.length > NOTES_SHOWN) notes.push(notes.splice(NOTES_SHOWN - 1).join("; "));
    const lines = step ? [summaryOf(step), ...notes] : [];
    const [topPx, heightPx] = [bottomPx + GAP_PX, (lines.length + 1) * LINE_PX + PADDING_PX];
    bottomPx = topPx + heightPx;
    const targets = [...new Set(jumps.map(({ to }) => names.indexOf(to)))];
    return { index, name: step ? name : "end", lines, targets, topPx, heightPx };
  });
}

/** The paths of the jumps between the boxes, short ones nearest. */
function arcsOf(boxes: Box[]): string[] {
  return boxes
    .flatMap((from) => boxes.filter(({ index }) => from.targets.includes(index)).map((to) => ({ from, to })))
    .sort((a, b) => Math.abs(a.from.index - a.to.index) - Math.abs(b.from.index - b.to.index))
    .map(({ from, to }, order) => {
      const [startPx, endPx] = [from.topPx + from.heightPx - 12, to.topPx + 14];
      const turn = endPx > startPx ? 5 : -5;
      const reachPx = 10 + (order % LANES) * LANE_PX;
      return `M0 ${startPx}h${reachPx}q5 0 5 ${turn}V${endPx - turn}q0 ${turn} -5 ${turn}H1`;
    });
}

/** The steps in their order, with jumps as arcs beside them. A long workflow is shown around its current step. */
export function StepsDiagram({ run, steps }: { run: Run; steps: Step[] }): ReactNode {
  const [chosen, setChosen] = useState<number>();
  const current = run.status === RunStatus.COMPLETED ? steps.length : run.currentStepIndex;
  const first = Math.max(Math.min(chosen ?? current - STEPS_SHOWN / 2, steps.length + 1 - STEPS_SHOWN), 0);
  const boxes = stackBoxes(steps, first);
  const arcs = arcsOf(boxes);
  const later = steps.length - first - STEPS_SHOWN;
  return (
    <div className="body stack tight">
      {first > 0 && (
        <button className="link" onClick={() => setChosen(first - STEPS_SHOWN)}>
          ↑ {count(first, "earlier step")}
        </button>
      )}
      <div className="steps">
        <ol style={{ gap: GAP_PX, lineHeight: `${LINE_PX}px` }}>
          {boxes.map(({ index, name, lines, heightPx }) => (
            <li
              key={index}
              className={index === current ? toneOf(run.status) : undefined}
              aria-current={index === current && "step"}
              style={{ height: heightPx }}
              title={[name, ...lines].join("\n")}
            >
              <b className="one-line">{name}</b>
              {lines.map((line, at) => (
                <span key={at} className="one-line muted">
                  {line}
                </span>
              ))}
            </li>
          ))}
        </ol>
        {arcs.length > 0 && (
          <svg className="edges" width={10 + Math.min(arcs.length, LANES) * LANE_PX} aria-hidden>
            <ArrowHead id="jump" />
            {arcs.map((path) => (
              <path key={path} d={path} markerEnd="url(#jump)" />
            ))}
          </svg>
        )}
      </div>
      {later >= 0 && (
        <button className="link" onClick={() => setChosen(first + STEPS_SHOWN)}>
          ↓ {later > 0 ? count(later, "later step") : "The end"}
        </button>
      )}
    </div>
  );
}
