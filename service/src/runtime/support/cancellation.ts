/**
 * Tells held calls that their caller has gone. An AbortSignal would do, but it is slow to create, and
 * adding a listener takes time in proportion to those it has: a batch adds a thousand.
 */
export class Cancellation {
  cancelled = false;
  private listeners: Set<() => void> | undefined;

  /** Returns a function that removes the listener. Check `cancelled` first: a late listener is never called. */
  onCancel(listener: () => void): () => void {
    const listeners = (this.listeners ??= new Set());
    listeners.add(listener);
    return () => listeners.delete(listener);
  }

  cancel(): void {
    if (this.cancelled) return;
    this.cancelled = true;
    for (const listener of this.listeners ?? []) listener();
  }
}
