const js = require("@eslint/js");
const { defineConfig } = require("eslint/config");
const importX = require("eslint-plugin-import-x");
const tseslint = require("typescript-eslint");

/** The service's folders, lowest first. The files of each may import only from it and from those before it. */
const LAYERS = [
  ...["support", "json", "model", "conditions", "permits", "ledger", "steps", "handlers", "commands"].map(
    (name) => `engine/${name}`,
  ),
  "engine",
  "store",
  ...["support", "catalog", "commit", "matching", "effects", "recovery", "queries"].map(
    (name) => `runtime/${name}`,
  ),
  "runtime",
  "api",
  "cli",
];

const source = (path) => `service/src/${path}`;
const ownFiles = (layer) =>
  source(layer === "engine" || layer === "runtime" ? `${layer}/*.ts` : `${layer}/**`);

const zones = [
  ...LAYERS.slice(0, -1).map((layer, index) => ({
    target: ownFiles(layer),
    from: LAYERS.slice(index + 1).map(ownFiles),
    message: "Imports go down the layers that eslint.config.js lists.",
  })),
  {
    target: ["api", "cli", "telemetry"].map((name) => source(`${name}/**`)),
    from: [source("runtime/*/**"), source("runtime/runtime.*")],
    message: "Import the runtime through runtime/replica.ts.",
  },
];

module.exports = defineConfig(
  { ignores: ["**/dist/", "**/gen/", "coverage/", ".weir/"] },
  js.configs.recommended,
  {
    files: ["**/*.js"],
    languageOptions: {
      sourceType: "commonjs",
      globals: { __dirname: "readonly", console: "readonly", process: "readonly", setInterval: "readonly" },
    },
  },
  {
    files: ["**/*.ts", "**/*.tsx"],
    extends: [tseslint.configs.strict],
    languageOptions: { parserOptions: { project: "tsconfig.lint.json", tsconfigRootDir: __dirname } },
    rules: {
      eqeqeq: "error",
      "@typescript-eslint/await-thenable": "error",
      "@typescript-eslint/no-floating-promises": "error",
      "@typescript-eslint/no-misused-promises": "error",
      "@typescript-eslint/no-unused-vars": ["error", { argsIgnorePattern: "^_", ignoreRestSiblings: true }],
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
    },
  },
  {
    files: ["service/src/**/*.ts"],
    ignores: ["**/*.test.ts"],
    plugins: { "import-x": importX },
    settings: {
      "import-x/resolver-next": [importX.createNodeResolver({ extensionAlias: { ".js": [".ts"] } })],
    },
    rules: { "import-x/no-restricted-paths": ["error", { basePath: __dirname, zones }] },
  },
  {
    // Only the benchmark installs the packages that these import, and it checks their types.
    files: ["bench/peers/**/*.ts"],
    languageOptions: { parserOptions: { project: "bench/peers/tsconfig.json" } },
  },
  {
    files: ["dashboard/src/**/*.{ts,tsx}"],
    ignores: ["**/*.test.ts"],
    languageOptions: { parserOptions: { project: "dashboard/tsconfig.json" } },
  },
  {
    files: ["**/*.test.ts", "integration-tests/**/*.ts", "dashboard/browser-tests/*.ts"],
    rules: {
      "@typescript-eslint/explicit-function-return-type": "off",
      "@typescript-eslint/no-non-null-assertion": "off",
    },
  },
);
