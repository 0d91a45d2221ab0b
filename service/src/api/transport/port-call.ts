import { Cancellation } from "../../runtime/replica.js";
import { readTraceparent } from "../../telemetry/traceparent.js";
import type { Call } from "../route.js";

/** What the calls of both ports have in common. */
export abstract class PortCall implements Call {
  readonly cancellation = new Cancellation();
  abstract readonly closed: Cancellation | undefined;
  /** Both libraries report every call as cancelled once it has been answered. */
  answered = false;

  abstract header(name: string): string | undefined;

  get traceparent(): string | undefined {
    return readTraceparent(this.header("traceparent"));
  }

  protected abandoned(): void {
    if (!this.answered) this.cancellation.cancel();
  }
}
