import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { GenericContainer, getContainerRuntimeClient, Wait } from "testcontainers";
// Jest maps no module names in a global set-up, so this takes the built files.
import { findMongod, mongodAtHand, startLocalMongodb } from "../../service/dist/mongod/index.js";

declare global {
  var stopTestMongodb: (() => Promise<unknown>) | undefined;
}

/** Gives all the test files one MongoDB, in WEIR_TEST_MONGODB_URI. */
export default async function globalSetup() {
  const named = process.env.WEIR_MONGOD;
  if (process.env.WEIR_TEST_MONGODB_URI) return offer(await mongodAtHand(named));

  const hasDocker = await getContainerRuntimeClient().then(
    () => true,
    () => false,
  );
  // Fetched here, where no test's time limit applies. With Docker, only the tests that start a mongod need it.
  const binary = await findMongod(named).catch((error: Error) => {
    if (named || !hasDocker)
      throw new Error(`${error.message}\nThe tests take that URI from WEIR_TEST_MONGODB_URI.`, {
        cause: error,
      });
    console.warn(error.message);
    return undefined;
  });
  offer(binary);
  const { uri, stop } = await (hasDocker ? inContainer() : inProcess(binary!));
  process.env.WEIR_TEST_MONGODB_URI = uri;
  globalThis.stopTestMongodb = async () => {
    // In watch mode the next round starts another.
    delete process.env.WEIR_TEST_MONGODB_URI;
    globalThis.stopTestMongodb = undefined;
    await stop();
  };
}

function offer(binary: string | undefined) {
  process.env.WEIR_TEST_MONGOD = binary ?? "";
  if (!binary) console.warn("There is no mongod here, so the tests that start their own are skipped.");
}

async function inContainer() {
  const initiate = "try { rs.status() } catch { rs.initiate() }; quit(db.hello().isWritablePrimary ? 0 : 1)";
  const container = await new GenericContainer("mongo:7.0")
    .withCommand(["--replSet", "weir"])
    // Docker 29 allows a container 1,024 open files. mongod needs one for each index, and does not raise its own limit.
    .withUlimits({ nofile: { soft: 64_000, hard: 64_000 } })
    .withExposedPorts(27017)
    .withHealthCheck({ test: ["CMD", "mongosh", "--quiet", "--eval", initiate], interval: 1000, retries: 60 })
    .withWaitStrategy(Wait.forHealthCheck())
    .start();
  return {
    uri: `mongodb://${container.getHost()}:${container.getMappedPort(27017)}/?directConnection=true`,
    stop: () => container.stop(),
  };
}

async function inProcess(binary: string) {
  const folder = await mkdtemp(join(tmpdir(), "weir-test-"));
  const mongodb = await startLocalMongodb(binary, folder);
  return { uri: mongodb.uri, stop: () => mongodb.stop().then(() => rm(folder, { recursive: true })) };
}
