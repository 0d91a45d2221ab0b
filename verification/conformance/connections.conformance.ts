import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, describe, expect, test } from "@jest/globals";
import { startIssuer } from "../../integration-tests/access/issuer.js";
import { Balancer } from "../../integration-tests/support/balancer.js";
import { eventually } from "../../integration-tests/support/driver.js";
import { type Service, startService, temporaryFolder } from "../../integration-tests/support/index.js";
import { DRIVERS, EACH_DRIVER } from "./support/driver.js";
import { define, historyOf, serve, start, stateOf } from "./support/workflows.js";

const PARKED = { waitForSignal: { name: "go" } };
const GO = { name: "go", dataJson: "{}" };
const ECHO = { task: { handler: "echo" } };
const INPUT = { n: 0, value: null };

/** All four share a database. The last two end their connections after a second. */
let service: Service, secured: Service, brief: Service, added: Service;
let issuer: Awaited<ReturnType<typeof startIssuer>>;

beforeAll(async () => {
  [service, issuer] = await Promise.all([startService(), startIssuer()]);
  const aging = { WEIR_CONNECTION_AGE_SECONDS: "1" };
  [secured, brief, added] = await Promise.all([
    service.replica(issuer.env),
    service.replica(aging),
    service.replica(aging),
  ]);
});

/** Replaces the file in one step, so that no reader finds half a token. */
function writeToken(token: string, file = join(temporaryFolder(), "token")): string {
  writeFileSync(`${file}.new`, token);
  renameSync(`${file}.new`, file);
  return file;
}

describe.each(EACH_DRIVER)("%s", (_name, driver) => {
  test("a wait, a watch and a worker go on with each new JWT when the last one expires", async () => {
    const workflow = await define(service, { task: { handler: "hold" } }, PARKED);
    const tokenFile = writeToken(await issuer.sign(600));
    // An expiry is no outage, so the time for retries does not run from it.
    const client = await driver.connect(secured.grpcAddress, { tokenFile, retryForMs: 1000 });
    const runId = await start(client, workflow);

    writeToken(await issuer.sign(3), tokenFile);
    const stop = await serve(client, workflow);
    const followed = Promise.all([stateOf(client, runId), client("watch", { runId, afterSequence: 0 })]);
    const renew = async (): Promise<void> => {
      // A JWT lasts 4 s at most, so every call that is held meets two expiries or more.
      for (const untilMs = Date.now() + 9000; Date.now() < untilMs; await sleep(250))
        writeToken(await issuer.sign(3), tokenFile);
      writeToken(await issuer.sign(600), tokenFile);
    };
    await Promise.race([renew(), followed]);
    await client("release", { runId });
    await client("signal", { runId, ...GO });

    expect((await followed)[0]).toEqual({ held: true });
    expect(driver.seen("event", runId).map(({ sequence }) => sequence)).toEqual(
      (await historyOf(service, runId)).map(({ sequence }) => Number(sequence)),
    );
    expect([driver.seen("started", runId).length, driver.seen("aborted", runId).length]).toEqual([1, 0]);
    await stop();
  });

  test("a wait and a watch fail when their JWT expires and no new one comes", async () => {
    const runId = await start(await driver.connect(service.grpcAddress), await define(service, PARKED));
    const token = await issuer.sign(2);
    const refusals = [{ token }, { tokenFile: writeToken(token) }].map(async (options) => {
      const client = await driver.connect(secured.grpcAddress, options);
      await Promise.all(
        [client("result", { runId }), client("watch", { runId, afterSequence: 0 })].map((call) =>
          expect(call).rejects.toMatchObject({ type: "call", code: "unauthenticated" }),
        ),
      );
    });
    await Promise.all(refusals);
  });

  test("a list of addresses serves while one of its replicas is down, wherever that stands", async () => {
    const gone = await service.replica();
    await gone.kill();
    const [up, down] = [service.grpcAddress, gone.grpcAddress];
    for (const address of [`${down},${up}`, `${up}, ${down}`]) {
      const client = await driver.connect(address);
      const workflow = await define(service, ECHO);
      const stop = await serve(client, workflow);
      for (let i = 0; i < 4; i++) {
        const runId = await start(client, workflow, INPUT);
        await client("watch", { runId, afterSequence: 0 });
        expect(await stateOf(client, runId)).toMatchObject({ n: 1 });
      }
      await stop();
    }
  });

  test("a replica that is added behind a TCP balancer gets calls from a client that is connected", async () => {
    const balancer = await Balancer.over(brief.grpcPort);
    const client = await driver.connect(balancer.address);
    const workflow = await define(service, PARKED);
    await start(client, workflow);
    balancer.ports.push(added.grpcPort);
    await eventually(async () => {
      await start(client, workflow);
      expect(balancer.links.some(({ port, calls }) => port === added.grpcPort && calls > 0)).toBe(true);
    });
  });

  test("watches that have finished are not reset, which would make the service end the connection", async () => {
    const balancer = await Balancer.over(service.grpcPort);
    const client = await driver.connect(balancer.address);
    const runId = await start(client, await define(service, PARKED));
    await client("signal", { runId, ...GO });
    const afterSequence = (await historyOf(service, runId)).length;
    // The service allows a connection 1,000 resets.
    for (let round = 0; round < 30; round++)
      await Promise.all(Array.from({ length: 50 }, () => client("watch", { runId, afterSequence })));
    expect(balancer.links).toMatchObject([{ open: true, goaway: false, resets: 0 }]);
  });

  test("the message of a handler's error has that of its cause", async () => {
    const client = await driver.connect(service.grpcAddress);
    const workflow = await define(service, { task: { handler: "wrap", retry: { maxAttempts: 1 } } });
    const stop = await serve(client, workflow);
    await expect(stateOf(client, await start(client, workflow))).rejects.toMatchObject({
      type: "run_failed",
      message: expect.stringContaining("outer: inner"),
    });
    await stop();
  });
});

test("a watch keeps its connection past that connection's age, in every SDK", async () => {
  const workflow = await define(service, PARKED);
  const scenes = await Promise.all(
    DRIVERS.map(async (driver) => {
      const balancer = await Balancer.over(brief.grpcPort);
      const runId = await start(await driver.connect(service.grpcAddress), workflow);
      const client = await driver.connect(balancer.address);
      const watched = client("watch", { runId, afterSequence: 0 });
      await driver.sees(1, "event", runId);
      return { driver, balancer, client, runId, watched };
    }),
  );
  // Each side's first keepalive falls in this time, and must not take the connection for dead.
  await sleep(33_000);
  for (const { driver, balancer, client, runId, watched } of scenes) {
    const used = balancer.links.filter(({ calls }) => calls > 0);
    expect([driver.name, used]).toMatchObject([driver.name, [{ open: true, goaway: true, calls: 1 }]]);
    await client("signal", { runId, ...GO });
    await watched;
    await eventually(() => expect(used[0]?.open).toBe(false));
  }
});
