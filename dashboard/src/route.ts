export type Params = Record<string, string | undefined>;

/** What a link says: `#/<namespace>/<page>[/<run id>][?<params>]`. */
export interface Route {
  namespace: string;
  page: string;
  runId?: string;
  params?: Params;
}

export function parseRoute(hash: string): Route {
  const [path = "", ...query] = hash.replace(/^#\/?/, "").split("?");
  const [namespace, page, runId] = path.split("/").map(decode);
  return {
    namespace: namespace || "default",
    page: page || "runs",
    runId: runId || undefined,
    params: Object.fromEntries(new URLSearchParams(query.join("?"))),
  };
}

/** A link that was cut short in the middle of an escape stays as it is. */
function decode(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

export function linkTo({ namespace, page, runId, params = {} }: Route): string {
  const path = [namespace, page, ...(runId ? [runId] : [])].map(encodeURIComponent).join("/");
  const set = Object.entries(params).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return `#/${path}${set.length > 0 ? `?${new URLSearchParams(set).toString()}` : ""}`;
}
