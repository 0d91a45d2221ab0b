import { useSyncExternalStore } from "react";

const STORAGE_KEY = "weir-token";
const listeners = new Set<() => void>();
let refusal: string | undefined;

export const storedToken = (): string | null => sessionStorage.getItem(STORAGE_KEY);

/** Reloads, so that nothing that the last token could see stays in memory. */
export function changeToken(token?: string): void {
  if (token) sessionStorage.setItem(STORAGE_KEY, token);
  else sessionStorage.removeItem(STORAGE_KEY);
  location.reload();
}

export function noteRefusal(message: string): void {
  refusal = message;
  for (const notify of listeners) notify();
}

function subscribe(notify: () => void): () => void {
  listeners.add(notify);
  return () => listeners.delete(notify);
}

/** The service's words, once it has asked for a token. */
export const useRefusal = (): string | undefined => useSyncExternalStore(subscribe, () => refusal);
