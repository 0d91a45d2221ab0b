import { type Run, RunStatus, WaitType } from "@weir/sdk/proto";
import { type Api, byId, byKey, findRun } from "../api/api.js";
import { digits } from "../format.js";

const CHILDREN_SHOWN = 8;
const FAILED_CHILDREN_SHOWN = 3;
const DEPENDENCIES_SHOWN = 4;
const FAMILIES_SHOWN = 3;
const GRANDCHILDREN_SHOWN = 3;

export interface GraphNode {
  id: string;
  run?: Run;
  /** Stands in for runs that are left out, or do not exist. */
  note?: { title: string; text: string; childrenOf?: string };
}

export interface GraphEdge {
  from: string;
  to: string;
  awaited?: boolean;
}

export interface Graph {
  nodes: GraphNode[];
  edges: GraphEdge[];
}

const startedBy = (run: Run): number => run.budget?.usage?.startedWorkflows ?? 0;

/** The ids or keys that a run waits for, or failed for, those in trouble first. */
function dependenciesOf({ id, wait, failure }: Run): string[] {
  if (wait?.type === WaitType.WORKFLOW) return [...wait.failed, ...wait.remaining, ...wait.matched];
  return [...new Set([...(failure?.dependencyIds ?? []), ...(failure?.cycle.slice(1, 2) ?? [])])].filter(
    (other) => other !== id,
  );
}

/** The runs around this one, in a number of calls that does not grow with the tree. */
export async function loadRelatives(api: Api, run: Run, signal: AbortSignal): Promise<Graph> {
  const graph: Graph = { nodes: [{ id: run.id, run }], edges: [] };
  const children = async (parent: Run, pageSize: number, statuses: RunStatus[] = []): Promise<Run[]> =>
    (
      await api.workflows.listRuns({ startedByRunId: parent.id, pageSize, statuses }, { signal })
    ).runs.reverse();
  function attach(from: string, node: GraphNode, awaited?: boolean): void {
    if (!graph.nodes.some(({ id }) => id === node.id)) graph.nodes.push(node);
    if (!graph.edges.some((edge) => edge.from === from && edge.to === node.id))
      graph.edges.push({ from, to: node.id, awaited });
  }
  function attachRest(parent: Run, started: number, awaited = 0): void {
    const parts = Object.entries({ started, awaited }).filter(([, size]) => size > 0);
    if (parts.length === 0) return;
    const text = parts.map(([what, size]) => `${digits(size)} ${what}`).join(", ");
    const note = { title: "More runs", text, childrenOf: started > 0 ? parent.id : undefined };
    attach(parent.id, { id: `rest of ${parent.id}`, note }, awaited > 0);
  }

  const [parent, failed, newest] = await Promise.all([
    run.startedByRunId ? findRun(api, byId(run.startedByRunId), signal) : undefined,
    startedBy(run) > CHILDREN_SHOWN ? children(run, FAILED_CHILDREN_SHOWN, [RunStatus.FAILED]) : [],
    startedBy(run) > 0 ? children(run, CHILDREN_SHOWN) : [],
  ]);
  if (parent) {
    graph.nodes.push({ id: parent.id, run: parent });
    const names = dependenciesOf(parent);
    const awaited = names.includes(run.id) || names.includes(run.idempotencyKey);
    graph.edges.push({ from: parent.id, to: run.id, awaited });
  }

  const shown = [...new Map([...failed, ...newest].map((child) => [child.id, child])).values()];
  const unseen = new Set(dependenciesOf(run));
  for (const child of shown) {
    const awaited = unseen.delete(child.id) || unseen.delete(child.idempotencyKey);
    attach(run.id, { id: child.id, run: child }, awaited);
  }

  const room = Math.max(DEPENDENCIES_SHOWN, CHILDREN_SHOWN - shown.length);
  const names = [...unseen].slice(0, room);
  const families = shown.filter((child) => startedBy(child) > 0).slice(0, FAMILIES_SHOWN);
  const [dependencies, grandchildren] = await Promise.all([
    Promise.all(names.map((name) => findRun(api, run.wait?.byKey ? byKey(name) : byId(name), signal))),
    Promise.all(families.map((child) => children(child, GRANDCHILDREN_SHOWN))),
  ]);
  names.forEach((name, at) => {
    const found = dependencies[at];
    const missing = { id: `missing ${name}`, note: { title: name, text: "No such run" } };
    attach(run.id, found ? { id: found.id, run: found } : missing, true);
  });
  const startedShown = graph.nodes.filter((node) => node.run?.startedByRunId === run.id).length;
  attachRest(run, startedBy(run) - startedShown, unseen.size - names.length);
  for (const child of shown) {
    const own = grandchildren[families.indexOf(child)] ?? [];
    for (const grandchild of own) attach(child.id, { id: grandchild.id, run: grandchild });
    attachRest(child, startedBy(child) - own.length);
  }
  return graph;
}
