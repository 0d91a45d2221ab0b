import { type Delay, RunStatus, WaitType } from "@weir/sdk/proto";
import type { Behaviour } from "../model/plan.js";
import { millisOf } from "../support/duration.js";

export function delay({ duration }: Delay): Behaviour {
  const durationMs = duration ? millisOf(duration) : 0;
  return {
    status: RunStatus.DELAYED,
    advance(decision): void {
      const wakeAtMs = decision.run.progress.wakeAtMs ?? decision.nowMs + durationMs;
      if (wakeAtMs <= decision.nowMs) decision.completeStep([]);
      else if (decision.run.progress.wakeAtMs === undefined)
        decision.emit({ type: "delayOpened", note: true, wakeAtMs });
    },
    view: ({ progress: { wakeAtMs } }) => ({ type: WaitType.DELAY, wakeAtMs }),
  };
}
