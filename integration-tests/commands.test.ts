import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "@jest/globals";
import { Code } from "@connectrpc/connect";
import { signal, task, workflow } from "./support/definitions.js";
import { byId, Driver, refusal } from "./support/driver.js";
import {
  afterFile,
  freshDatabase,
  mongodBinary,
  mongodbUri,
  Service,
  startService,
  temporaryFolder,
  testWithMongod,
  WeirProcess,
} from "./support/index.js";
import { createServer, type AddressInfo } from "node:net";
import { startMongod } from "../service/src/mongod/index.js";

async function failureOf(args: string[], env: Record<string, string> = {}) {
  const weir = new WeirProcess(args, env);
  expect(await weir.exited).toBe(1);
  return weir.output;
}

async function listening() {
  const server = createServer((socket) => socket.destroy()).listen(0, "127.0.0.1");
  await once(server, "listening");
  afterFile(() => server.close());
  return String((server.address() as AddressInfo).port);
}

describe("weir serve", () => {
  test("needs a URI, and names a setting that is wrong", async () => {
    expect(await failureOf(["serve"])).toContain("needs WEIR_MONGODB_URI");
    expect(await failureOf(["serve", "--http-port", "x"])).toContain(
      "WEIR_HTTP_PORT (--http-port) must be a port",
    );
  });

  test("takes a flag before its variable, and the database from the URI", async () => {
    const database = freshDatabase();
    const uri = mongodbUri.replace(/^(.*?\/\/[^/?]*)[^?]*/, `$1/${database}`);
    const weir = new WeirProcess(["serve", "--grpc-port", "0"], {
      WEIR_MONGODB_URI: uri,
      WEIR_GRPC_PORT: "x",
    });
    expect(await weir.logged("listening")).toMatchObject({ host: "127.0.0.1", database });
    expect(await weir.stop("SIGINT")).toBe(0);
  });

  testWithMongod("says how to convert a standalone server", async () => {
    const standalone = await startMongod(mongodBinary, temporaryFolder());
    afterFile(() => standalone.stop());
    expect(await failureOf(["serve"], { WEIR_MONGODB_URI: `mongodb://${standalone.host}` })).toMatch(
      /--replSet.*rs\.initiate/s,
    );
  });

  test("never shows a password", async () => {
    const address = `127.0.0.1:${await listening()}/?serverSelectionTimeoutMS=100`;
    const outputs = await Promise.all([
      failureOf(["serve"], { WEIR_MONGODB_URI: `mongodb://app:hunter2@${address}` }),
      failureOf(["serve"], { WEIR_MONGODB_URI: `mongodb://app:hunter2 /%@${address}` }),
      failureOf(["serve"], { WEIR_MONGODB_URI: `mongo://app:hunter2@${address}` }),
      failureOf(["serve", `--mongodb-url=mongodb://app:hunter2@${address}`]),
    ]);
    for (const output of outputs) {
      expect(output).toMatch(/mongodb/i);
      expect(output).not.toContain("hunter2");
    }
  });

  test.each(["WEIR_GRPC_PORT", "WEIR_HTTP_PORT"])("says when %s is in use", async (variable) => {
    const port = await listening();
    const output = await failureOf(["serve"], {
      WEIR_MONGODB_URI: mongodbUri,
      WEIR_MONGODB_DATABASE: freshDatabase(),
      [variable]: port,
    });
    expect(output).toMatch(new RegExp(`^error: .*:${port}: the port is in use.*${variable}\\.\n$`));
  });

  test("on SIGTERM, tells watchers to resume elsewhere, and exits cleanly", async () => {
    const service = await startService();
    const drivers = [new Driver(service, "gRPC", "shared"), new Driver(service, "Connect JSON", "shared")];
    const run = await drivers[0]!.dispatch(workflow([signal("go")]));
    const streams = drivers.map(({ workflows }) => workflows.watchRun(byId(run))[Symbol.asyncIterator]());
    await Promise.all(streams.map((stream) => stream.next()));
    const ended = streams.map((stream) => refusal(stream.next(), Code.Unavailable));
    expect((await Promise.all([service.stop(), ...ended]))[0]).toBe(0);
  });
});

describe("weir dev", () => {
  const dev = (folder = temporaryFolder()) =>
    new Service("dev", { WEIR_DATA_DIR: folder, WEIR_MONGOD: mongodBinary });
  const mongodOf = async (service: Service) =>
    (await service.process.logged("mongod started")).mongodPid as number;

  function isRunning(pid: number) {
    try {
      return process.kill(pid, 0);
    } catch {
      return false;
    }
  }

  testWithMongod("keeps its data across a stop and a kill -9, and stops mongod on exit", async () => {
    const service = await dev().start();
    const weir = () => new Driver(service, "gRPC", "default");
    const run = await weir().dispatch(workflow([task("a"), task("b"), task("c")]));
    await weir().work("a", { a: 1 });
    const first = await mongodOf(service);
    expect(isRunning(first)).toBe(true);
    expect(await service.stop()).toBe(0);
    expect(isRunning(first)).toBe(false);

    await service.start();
    await weir().work("b", { b: 2 });
    await service.kill();
    expect(isRunning(await mongodOf(service))).toBe(true);

    await service.start();
    await weir().work("c", { c: 3 });
    expect(await weir().result(run)).toEqual({ a: 1, b: 2, c: 3 });
  });

  testWithMongod("refuses a data folder that is in use, and exits if its mongod dies", async () => {
    const folder = temporaryFolder();
    const owner = await dev(folder).start();
    await expect(dev(folder).start()).rejects.toThrow(`${folder} is in use by another Weir process`);
    expect((await fetch(`${owner.httpUrl}/readyz`)).status).toBe(200);

    process.kill(await mongodOf(owner), "SIGKILL");
    expect(await owner.process.exited).toBe(1);
    expect(owner.process.output).toContain(`mongod stopped unexpectedly; its log is ${folder}`);
  });

  test("starts no mongod when it is given a URI", async () => {
    const folder = join(temporaryFolder(), "data");
    await new Service("dev", {
      WEIR_DATA_DIR: folder,
      WEIR_MONGODB_URI: mongodbUri,
      WEIR_MONGODB_DATABASE: freshDatabase(),
    }).start();
    expect(existsSync(folder)).toBe(false);
  });
});
