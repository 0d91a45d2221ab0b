// Bundles the dashboard into the folder that the service serves.
require("esbuild").buildSync({
  absWorkingDir: __dirname,
  entryPoints: ["src/index.html", "src/icon.svg", "src/main.tsx", "src/style.css"],
  loader: { ".html": "copy", ".svg": "copy" },
  outdir: "../service/dist/dashboard",
  bundle: true,
  minify: true,
  target: "es2022",
  logLevel: "warning",
});
