import { keepPreviousData, QueryClient, useQuery, type UseQueryResult } from "@tanstack/react-query";
import { usePlace } from "../place.js";
import type { Api } from "./api.js";

// Polling stands in for retries, and stops in a hidden tab. Loopback works while the browser is offline.
export const queries = new QueryClient({
  defaultOptions: {
    queries: { retry: false, networkMode: "always", gcTime: 10_000, structuralSharing: false },
    mutations: { networkMode: "always" },
  },
});

const POLL_MS = 3000;

/** Loads something from this namespace, and loads it again every few seconds until `settled` says not to. */
export function useLoad<T>(
  key: readonly unknown[],
  load: (api: Api, signal: AbortSignal) => Promise<T>,
  settled: (loaded: T) => boolean = () => false,
): UseQueryResult<T> {
  const { api, namespace } = usePlace();
  return useQuery({
    queryKey: [...key, namespace],
    queryFn: ({ signal }) => load(api, signal),
    placeholderData: keepPreviousData,
    refetchOnWindowFocus: ({ state }) => state.data === undefined || !settled(state.data),
    refetchInterval: ({ state }) => (state.data !== undefined && settled(state.data) ? false : POLL_MS),
  });
}

/** Loads again whatever has a key that begins like this, or everything. */
export const reload = (...key: unknown[]): Promise<void> => queries.invalidateQueries({ queryKey: key });
