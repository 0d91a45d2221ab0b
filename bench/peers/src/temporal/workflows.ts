import { defineSignal, executeChild, proxyActivities, setHandler, Trigger } from "@temporalio/workflow";

const { add } = proxyActivities<{ add(n: number): Promise<number> }>({ startToCloseTimeout: "5m" });

export async function steps(size: number, first: number): Promise<number> {
  let n = first;
  for (let step = 0; step < size; step++) n = await add(n);
  return n;
}

export function parent(numbers: number[]): Promise<number[]> {
  return Promise.all(numbers.map((n) => executeChild(steps, { args: [1, n] })));
}

export async function gate(): Promise<number> {
  const sent = new Trigger<number>();
  setHandler(defineSignal<[number]>("go"), (n) => sent.resolve(n));
  return sent;
}
