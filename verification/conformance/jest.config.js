const { projects, testTimeout } = require("../../jest.config.js");

/** @type {import("jest").Config} */
module.exports = {
  // The same MongoDB and clean-up as the integration tests.
  ...projects.find(({ displayName }) => displayName === "integration"),
  displayName: "conformance",
  rootDir: "../..",
  roots: ["<rootDir>/verification/conformance"],
  testMatch: ["**/*.conformance.ts"],
  testPathIgnorePatterns: [],
  testTimeout,
  maxWorkers: 2,
};
