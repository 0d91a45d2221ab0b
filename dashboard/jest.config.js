const { projects, testTimeout } = require("../jest.config.js");

// The browser tests have the integration tests' MongoDB and clean-up.
/** @type {import("jest").Config} */
module.exports = {
  ...projects.find(({ displayName }) => displayName === "integration"),
  displayName: "dashboard",
  rootDir: "..",
  roots: ["<rootDir>/dashboard/browser-tests"],
  testMatch: ["**/*.browser.ts"],
  testTimeout,
};
