import { type Delay, RunStatus, WaitType } from "@weir/sdk/proto";
import { millisOf } from "../duration.js";
import type { Behaviour } from "../plan.js";

export function delay({ duration }: Delay): Behaviour {
  const durationMs = duration ? millisOf(duration) : 0;
  return {
    status: RunStatus.DELAYED,
    advance(decision): void {
      const wakeAtMs = decision.run.wakeAtMs ?? decision.nowMs + durationMs;
      if (wakeAtMs <= decision.nowMs) decision.completeStep([]);
      else if (decision.run.wakeAtMs === undefined)
        decision.emit({ type: "delayOpened", note: true, wakeAtMs });
    },
    view: ({ wakeAtMs }) => ({ type: WaitType.DELAY, wakeAtMs }),
  };
}
