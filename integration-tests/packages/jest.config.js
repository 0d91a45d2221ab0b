// Apart from `npm test`, since these tests need git and a registry, and take minutes.
const { transform, moduleNameMapper } = require("../../jest.config.js").projects[0];

/** @type {import("jest").Config} */
module.exports = {
  rootDir: "../..",
  roots: ["<rootDir>/integration-tests/packages"],
  testMatch: ["**/*.check.ts"],
  transform,
  moduleNameMapper,
  setupFilesAfterEnv: ["<rootDir>/integration-tests/support/after-env.ts"],
  testTimeout: 600_000,
};
