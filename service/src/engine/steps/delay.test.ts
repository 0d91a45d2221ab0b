import { expect, test } from "@jest/globals";
import { WaitType } from "@weir/sdk/proto";
import { scenario, START_MS } from "../../../test/scenario.js";

const delayOf = (duration: string) => scenario([{ delay: { duration } }]);

test("a delay ends on time, and costs a transition but no units", () => {
  const s = delayOf("60s");
  expect(s.wait).toEqual({ type: WaitType.DELAY, wakeAtMs: START_MS + 60_000 });
  expect(s.pass(59_999).status).toBe("DELAYED");
  expect(s.pass(1).status).toBe("COMPLETED");
  expect(s.run.usage).toMatchObject({ transitions: 1, costUnits: 0 });
});

test("a delay of nothing goes straight on, and a shorter one than a millisecond does not", () => {
  expect(delayOf("0s").status).toBe("COMPLETED");
  expect(delayOf("0.000000001s").owed.wakeAtMs).toBe(START_MS + 1);
});

test("a delay may last a century", () => {
  expect(delayOf("3153600000s").owed.wakeAtMs).toBe(START_MS + 3_153_600_000_000);
});
