/** @type {import("jest").Config} */
const typescript = {
  transform: { "\\.ts$|/node_modules/.*\\.js$": ["@swc/jest", { jsc: { target: "es2022" } }] },
  // The AI SDK comes only as ES modules, which jest cannot require.
  transformIgnorePatterns: ["/node_modules/(?!(.*/)?(ai|@ai-sdk|@workflow|eventsource-parser)/)"],
  moduleNameMapper: {
    "^@weir/sdk$": "<rootDir>/sdk-ts/src/index.ts",
    "^@weir/sdk/ai$": "<rootDir>/sdk-ts/src/ai/index.ts",
    "^@weir/sdk/explain$": "<rootDir>/sdk-ts/src/explain.ts",
    "^@weir/sdk/proto$": "<rootDir>/sdk-ts/src/proto.ts",
    // The AI SDK imports one of zod's files by the name of its ES module.
    "^(zod/.*)\\.js$": "$1.cjs",
    "^(\\.{1,2}/.*)\\.js$": "$1",
  },
  testMatch: ["**/*.test.ts"],
};

/** @type {import("jest").Config} */
module.exports = {
  testTimeout: 60_000,
  // Integration tests mostly wait for other processes, so even two cores can run two files at once.
  maxWorkers: Math.min(Math.max(require("node:os").availableParallelism() - 1, 2), 6),
  projects: [
    {
      ...typescript,
      displayName: "unit",
      testPathIgnorePatterns: ["/node_modules/", "<rootDir>/integration-tests/"],
    },
    {
      ...typescript,
      displayName: "integration",
      roots: ["<rootDir>/integration-tests"],
      globalSetup: "<rootDir>/integration-tests/support/global-setup.ts",
      globalTeardown: "<rootDir>/integration-tests/support/global-teardown.ts",
      setupFilesAfterEnv: ["<rootDir>/integration-tests/support/after-env.ts"],
    },
  ],
};
