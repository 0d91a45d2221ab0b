// Runs the integration tests on a sharded cluster. Arguments are passed to jest.
import { findMongod } from "@weir/service/dist/mongod/index.js";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { startShardedCluster } from "./mongodb/sharded-cluster.js";
import { adopt, runProgram, scratchFolder } from "./teardown.js";

runProgram(async () => {
  const binary = await findMongod(process.env.WEIR_MONGOD);
  const uri = await startShardedCluster(binary, scratchFolder("weir-sharded-"), 2);
  const args = [
    require.resolve("jest/bin/jest"),
    ...process.argv.slice(2),
    "--selectProjects",
    "integration",
  ];
  const env = { ...process.env, WEIR_TEST_MONGODB_URI: uri, WEIR_TEST_SHARDED: "1" };
  const jest = spawn(process.execPath, args, { env, stdio: "inherit" });
  const [code] = await adopt({ pid: jest.pid as number, exited: once(jest, "exit") }).exited;
  return (code as number | null) ?? 1;
});
