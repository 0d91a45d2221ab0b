/** The requests of a stream after its first. They arrive in order, whatever the order of the timers that carry them. */
export class RequestStream<T> {
  private readonly sent: (T | undefined)[] = [];
  private arrived = 0;
  private carry: ((deliver: () => void) => unknown) | undefined;
  private onArrival: (() => void) | undefined;

  /** Undefined closes the sending side. */
  write(request: T | undefined): void {
    this.sent.push(request);
    this.carry?.(() => {
      this.arrived++;
      this.onArrival?.();
    });
  }

  /** `carry` delivers each request after a while, or never. */
  connect(carry: (deliver: () => void) => unknown): AsyncIterable<T> {
    this.carry = carry;
    return this.read();
  }

  private async *read(): AsyncGenerator<T> {
    for (; ; this.arrived--) {
      if (this.arrived === 0) await new Promise<void>((resolve) => (this.onArrival = resolve));
      const request = this.sent.shift();
      if (request === undefined) return;
      yield request;
    }
  }
}
