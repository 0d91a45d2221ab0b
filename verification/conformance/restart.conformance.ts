import { expect, test } from "@jest/globals";
import { startService } from "../../integration-tests/support/index.js";
import { DRIVERS } from "./support/driver.js";
import { define, historyOf, serve, start, stateOf } from "./support/workflows.js";

test.each(["stop", "kill"] as const)(
  "watches, waits, calls and workers of every SDK outlive a %s of the service",
  async (end) => {
    const service = await startService();
    const scenes = await Promise.all(
      DRIVERS.map(async (driver) => {
        const client = await driver.connect(service.grpcAddress);
        const workflow = await define(
          service,
          { waitForSignal: { name: "go" } },
          { task: { handler: "hold" } },
        );
        const runId = await start(client, workflow);
        await client("release", { runId });
        const stop = await serve(client, workflow);
        const followed = Promise.all([stateOf(client, runId), client("watch", { runId, afterSequence: 0 })]);
        await driver.sees(2, "event", runId);
        return { driver, client, runId, followed, stop };
      }),
    );

    await service[end]();
    const signals = scenes.map(({ client, runId }) =>
      client("signal", { runId, name: "go", dataJson: "{}" }),
    );
    await Promise.all([service.start(), ...signals]);

    for (const { driver, runId, followed } of scenes) {
      const [state] = await followed;
      const sequences = (await historyOf(service, runId)).map(({ sequence }) => Number(sequence));
      const watched = driver.seen("event", runId).map(({ sequence }) => sequence);
      expect([driver.name, state, watched]).toEqual([driver.name, { held: true }, sequences]);
    }
    await Promise.all(scenes.map(({ stop }) => stop()));
  },
  120_000,
);
