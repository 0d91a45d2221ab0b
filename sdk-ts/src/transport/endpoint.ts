import { Client, connectivityState } from "@grpc/grpc-js";
import type { Settings } from "./options.js";
import { securityFor } from "./tls.js";

/** How long an address that has failed a call is passed over, while others are fine. */
const AVOID_MS = 5000;

/** One of the service's addresses, and the channel to it. */
export class Endpoint {
  client: Client;
  private openedAtMs = 0;
  private avoidUntilMs = 0;
  /** The channel replaces one that failed, and has yet to connect. */
  private unproven = false;

  constructor(
    readonly address: string,
    private readonly settings: Settings,
  ) {
    this.client = this.open();
  }

  /** Whether a call that has a choice should go here. */
  get isFine(): boolean {
    const state = this.client.getChannel().getConnectivityState(this.unproven);
    this.unproven &&= state !== connectivityState.READY;
    return (
      !this.unproven &&
      state !== connectivityState.TRANSIENT_FAILURE &&
      this.avoidUntilMs <= performance.now()
    );
  }

  /**
   * Call it when an attempt has failed for a passing reason. If nothing was heard, the connection may be dead, or the
   * channel may be stuck in connecting to an address that its name no longer has. grpc-js would wait minutes for
   * either, so the channel is replaced. Calls that are under way on the old one run to their end.
   */
  noteFailure(silent: boolean): void {
    const nowMs = performance.now();
    this.avoidUntilMs = nowMs + AVOID_MS;
    // Each channel gets its time to connect, however many calls fail meanwhile.
    if (!silent || nowMs - this.openedAtMs < this.settings.attemptTimeoutMs / 2) return;
    this.client.close();
    this.client = this.open();
    this.unproven = true;
  }

  private open(): Client {
    this.openedAtMs = performance.now();
    const { tls, channelOptions } = this.settings;
    return new Client(this.address, ...securityFor(this.address, tls, channelOptions));
  }
}
