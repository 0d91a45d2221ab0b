import { createContext, useContext, useEffect, useMemo, useSyncExternalStore } from "react";
import { type Api, apiFor } from "./api/api.js";
import { linkTo, type Params, parseRoute, type Route } from "./route.js";

/** Where the user is: the route, the API of its namespace, and links that stay within it. */
export interface Place extends Route {
  params: Params;
  api: Api;
  runLink(runId: string): string;
  listLink(params?: Params): string;
  /** This page, with some parameters changed. */
  linkWith(params: Params): string;
}

export const PlaceContext = createContext<Place | undefined>(undefined);
export const usePlace = (): Place => useContext(PlaceContext) as Place;

function onHashChange(notify: () => void): () => void {
  addEventListener("hashchange", notify);
  return () => removeEventListener("hashchange", notify);
}

export function usePlaceOfAddress(): Place {
  const hash = useSyncExternalStore(onHashChange, () => location.hash);
  return useMemo((): Place => {
    const route = parseRoute(hash);
    const { namespace, params = {} } = route;
    return {
      ...route,
      params,
      api: apiFor(namespace),
      runLink: (runId) => linkTo({ namespace, page: "runs", runId }),
      listLink: (filter) => linkTo({ namespace, page: "runs", params: filter }),
      linkWith: (changed) => linkTo({ ...route, params: { ...params, ...changed } }),
    };
  }, [hash]);
}

export function go(link: string): void {
  location.hash = link;
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · Weir`;
  }, [title]);
}
