import { expect, test } from "@jest/globals";
import { runProgram } from "./examples/run-program.js";
import { emptyMirror } from "./mongodb/mirror.js";
import { mongodbUri, temporaryFolder } from "./support/index.js";

test("given a URI, the tests fetch no mongod, and skip those that need one", async () => {
  const folder = temporaryFolder();
  const mirror = await emptyMirror();
  const settings = {
    WEIR_TEST_MONGODB_URI: mongodbUri,
    PATH: folder,
    XDG_CACHE_HOME: folder,
    ...mirror.env,
  };
  const jest = [
    "node_modules/jest/bin/jest.js",
    "--json",
    "--selectProjects=integration",
    "-i",
    "mongodb/start.test",
  ];
  const { success, numPendingTests } = JSON.parse(await runProgram(process.execPath, jest, settings));
  expect([success, numPendingTests, mirror.asked]).toEqual([true, 2, []]);
});
