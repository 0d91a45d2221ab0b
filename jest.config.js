/** @type {import("jest").Config} */
module.exports = {
  transform: { "\\.ts$": ["@swc/jest", { jsc: { target: "es2022" } }] },
  moduleNameMapper: {
    "^@weir/sdk$": "<rootDir>/sdk-ts/src/index.ts",
    "^@weir/sdk/proto$": "<rootDir>/sdk-ts/src/proto.ts",
    "^(\\.{1,2}/.*)\\.js$": "$1",
  },
  testMatch: ["**/*.test.ts"],
};
