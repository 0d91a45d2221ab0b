import { useEffect, useEffectEvent, useSyncExternalStore } from "react";

const PAUSE_MS = 700;
const PAUSE_AFTER_ERROR_MS = 5000;

function onVisibilityChange(notify: () => void): () => void {
  document.addEventListener("visibilitychange", notify);
  return () => document.removeEventListener("visibilitychange", notify);
}

/**
 * Repeats `untilChange`, which holds a stream until something changes, and `refresh`. Closing the stream at
 * its first news keeps a busy service from flooding the page. A browser has only six connections to a host
 * for all its tabs, so a hidden tab holds none.
 */
export function useChanges(
  enabled: boolean,
  untilChange: (signal: AbortSignal) => Promise<void>,
  refresh: () => Promise<void>,
): void {
  const visible = useSyncExternalStore(onVisibilityChange, () => !document.hidden);
  const [listen, onChange] = [useEffectEvent(untilChange), useEffectEvent(refresh)];
  useEffect(() => {
    if (!enabled || !visible) return;
    let stream = new AbortController();
    let stopped = false;
    async function follow(): Promise<void> {
      while (!stopped) {
        stream = new AbortController();
        // The page's polling reports an error that lasts.
        const changed = await listen(stream.signal).then(
          () => true,
          () => false,
        );
        stream.abort();
        if (changed) await onChange();
        await new Promise((resolve) => setTimeout(resolve, changed ? PAUSE_MS : PAUSE_AFTER_ERROR_MS));
      }
    }
    void follow();
    return () => {
      stopped = true;
      stream.abort();
    };
  }, [enabled, visible]);
}
