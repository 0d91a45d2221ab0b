/** The only source of chance in a simulation. */
export class Random {
  constructor(private state: number) {}

  /** From 0 up to 1: a counter, scrambled. */
  fraction(): number {
    let bits = (this.state = (this.state + 0x9e3779b9) | 0);
    bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  }

  chance(probability: number): boolean {
    return this.fraction() < probability;
  }

  between(low: number, high: number): number {
    return low + this.fraction() * (high - low);
  }

  /** Both bounds included. */
  int(low: number, high: number): number {
    return Math.floor(this.between(low, high + 1));
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.int(0, choices.length - 1)] as T;
  }

  maybe<T>(probability: number, value: T): T | undefined {
    return this.chance(probability) ? value : undefined;
  }

  hex(length: number): string {
    let hex = "";
    while (hex.length < length) hex += this.int(0x1000000, 0x1ffffff).toString(16).slice(1);
    return hex.slice(0, length);
  }
}
