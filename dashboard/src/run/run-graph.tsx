import dagre from "@dagrejs/dagre";
import { explainRun } from "@weir/sdk/explain";
import type { Run } from "@weir/sdk/proto";
import { type CSSProperties, type ReactNode, useEffect, useMemo } from "react";
import { useLoad } from "../api/queries.js";
import { shortId } from "../format.js";
import { usePlace } from "../place.js";
import { Loaded, Panel } from "../ui/parts.js";
import { Status, toneOf } from "../ui/status.js";
import { ArrowHead } from "./arrow-head.js";
import { type Graph, type GraphNode, loadRelatives } from "./relatives.js";

// Three generations fit on a laptop, and two on a phone.
const [NODE_WIDTH_PX, RANK_GAP_PX] = innerWidth < 640 ? [158, 28] : [214, 48];
const NODE_PX = { width: NODE_WIDTH_PX, height: 46 };

export function RunGraph({ run }: { run: Run }): ReactNode {
  const { listLink } = usePlace();
  const relatives = useLoad(["relatives", run.id], (api, signal) => loadRelatives(api, run, signal));
  const { refetch } = relatives;
  useEffect(() => void refetch({ cancelRefetch: false }), [refetch, run.sequence]);
  if (relatives.data?.nodes.length === 1) return null;
  if (!relatives.data && !relatives.error) return null;
  const legend = (
    <span className="row muted">
      <span className="legend">started</span>
      <span className="legend awaited">waits for</span>
      {Boolean(run.budget?.usage?.startedWorkflows) && (
        <a href={listLink({ parent: run.id })}>List children</a>
      )}
    </span>
  );
  return (
    <Panel title="Graph of runs" aside={legend}>
      <Loaded query={relatives}>{(graph) => <Drawing graph={graph} current={run} />}</Loaded>
    </Panel>
  );
}

function layOut({ nodes, edges }: Graph): dagre.graphlib.Graph {
  const layout = new dagre.graphlib.Graph().setGraph({ rankdir: "LR", nodesep: 8, ranksep: RANK_GAP_PX });
  for (const { id } of nodes) layout.setNode(id, { ...NODE_PX });
  for (const { from, to } of edges) layout.setEdge(from, to, {});
  dagre.layout(layout);
  return layout;
}

function Drawing({ graph, current }: { graph: Graph; current: Run }): ReactNode {
  const layout = useMemo(() => layOut(graph), [graph]);
  const { width, height } = layout.graph();
  function curve(from: string, to: string): string {
    const [start, end] = [layout.node(from), layout.node(to)];
    const reach = (Math.sign(end.x - start.x) * NODE_PX.width) / 2;
    const middle = (start.x + end.x) / 2;
    return `M${start.x + reach} ${start.y}C${middle} ${start.y} ${middle - reach / 8} ${end.y} ${end.x - reach * 1.08} ${end.y}H${end.x - reach}`;
  }
  return (
    <div className="body scroll">
      <div className="graph" style={{ width, height }}>
        <svg className="edges" width={width} height={height} aria-hidden>
          <ArrowHead id="edge" />
          {graph.edges.map(({ from, to, awaited }) => (
            <path
              key={`${from} ${to}`}
              d={curve(from, to)}
              className={awaited ? "awaited" : ""}
              markerEnd="url(#edge)"
            />
          ))}
        </svg>
        {graph.nodes.map((node) => {
          const { x, y } = layout.node(node.id);
          const style = { ...NODE_PX, left: x - NODE_PX.width / 2, top: y - NODE_PX.height / 2 };
          const isCurrent = node.id === current.id;
          return (
            <Box
              key={node.id}
              node={isCurrent ? { ...node, run: current } : node}
              {...{ style, isCurrent }}
            />
          );
        })}
      </div>
    </div>
  );
}

function Box(props: { node: GraphNode; style: CSSProperties; isCurrent: boolean }): ReactNode {
  const { runLink, listLink } = usePlace();
  const { run, note } = props.node;
  if (!run) {
    return (
      <a
        className="node note"
        style={props.style}
        href={note?.childrenOf && listLink({ parent: note.childrenOf })}
      >
        <b className="one-line">{note?.title}</b>
        <span className="one-line muted">{note?.text}</span>
      </a>
    );
  }
  return (
    <a
      className={`node ${toneOf(run.status)}`}
      style={props.style}
      href={runLink(run.id)}
      title={`${run.workflowName} ${run.idempotencyKey || run.id}\n${explainRun(run)}`}
      aria-current={props.isCurrent}
    >
      <span className="one-line">
        <b>{run.workflowName}</b> <span className="mono muted">{run.idempotencyKey || shortId(run.id)}</span>
      </span>
      <span className="one-line">
        <Status status={run.status} /> <span className="muted">at {run.currentStep}</span>
      </span>
    </a>
  );
}
