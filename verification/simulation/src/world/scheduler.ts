interface Task {
  readonly atMs: number;
  readonly order: number;
  readonly run: () => void;
}

function before(a: Task, b: Task): boolean {
  return (a.atMs - b.atMs || a.order - b.order) < 0;
}

const RESOLVED = Promise.resolve();

/** Virtual time. It runs one task, then every promise reaction that follows from it, then the next task. */
export class Scheduler {
  nowMs = 0;
  private scheduled = 0;
  private stopped = false;
  private readonly heap: Task[] = [];

  after(delayMs: number, run: () => void): void {
    const { heap } = this;
    const task = { atMs: this.nowMs + Math.max(0, delayMs), order: this.scheduled++, run };
    let at = heap.length;
    for (let up; at > 0 && before(task, heap[(up = (at - 1) >> 1)] as Task); at = up)
      heap[at] = heap[up] as Task;
    heap[at] = task;
  }

  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => {
      this.after(delayMs, resolve);
    });
  }

  stop(): void {
    this.stopped = true;
  }

  /** Resolves once stopped or out of tasks. */
  run(onError: (error: unknown) => void): Promise<void> {
    return new Promise((resolve) => {
      // A tick that is queued from a promise reaction runs only when no reaction is left.
      const drain = (): void => {
        process.nextTick(step);
      };
      const step = (): void => {
        const task = this.stopped ? undefined : this.take();
        if (!task) {
          resolve();
          return;
        }
        this.nowMs = task.atMs;
        try {
          task.run();
        } catch (error) {
          onError(error);
        }
        void RESOLVED.then(drain);
      };
      void RESOLVED.then(drain);
    });
  }

  private take(): Task | undefined {
    const { heap } = this;
    const [first] = heap;
    const last = heap.pop();
    if (!last || last === first) return first;
    let at = 0;
    for (let down = 1; down < heap.length; at = down, down = 2 * at + 1) {
      if (down + 1 < heap.length && before(heap[down + 1] as Task, heap[down] as Task)) down++;
      if (!before(heap[down] as Task, last)) break;
      heap[at] = heap[down] as Task;
    }
    heap[at] = last;
    return first;
  }
}
