import type { Transform } from "./framework.js";

/**
 * Carries a failure past the framework to the handler. Left alone, the framework would tell the model of an error in a
 * tool, and end a stream quietly after an error in the model, so that a refused budget looked like a short answer.
 */
export class Guard {
  private failure: { error: unknown; isFinal: boolean } | undefined;

  /** Ends the agent's loop with this error. */
  fail(error: unknown): void {
    if (!this.failure?.isFinal) this.failure = { error, isFinal: true };
  }

  /** The same, unless the framework calls the model again. */
  failUnlessRetried(error: unknown): void {
    this.failure ??= { error, isFinal: false };
  }

  beforeModelCall(): void {
    if (!this.failure?.isFinal) this.failure = undefined;
    this.check();
  }

  /**
   * Breaks the stream of `streamText`, and with it the result's promises. It does so at the end, which the next model call
   * brings about: broken sooner, the framework trips over its own cancelled stream, and reports that instead.
   */
  readonly transform: Transform = () =>
    new TransformStream({
      transform: (part, controller) => {
        if (!this.failure || (part.type !== "error" && part.type !== "finish")) controller.enqueue(part);
      },
      flush: () => this.check(),
    });

  /** Takes what the framework has returned: a result that streams, or the promise of any result. */
  watch(result: unknown): unknown {
    if (typeof (result as Partial<Promise<unknown>>).then === "function")
      return (result as Promise<unknown>).finally(() => this.check()).then((value) => this.watch(value));
    const streaming = result as { consumeStream?: (options?: unknown) => PromiseLike<void> };
    // It is the one way of reading a stream that hides its errors.
    const consume = streaming.consumeStream?.bind(streaming);
    if (consume) streaming.consumeStream = (options) => consume(options).then(() => this.check());
    return result;
  }

  private check(): void {
    if (this.failure) throw this.failure.error;
  }
}
