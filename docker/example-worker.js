// Serves the handler "greet". WEIR_ADDRESS names the replicas, and the argument a file that holds a token.
const { readFileSync } = require("node:fs");
const { handler, Weir, workflow } = require("@weir/sdk");

const greet = handler("greet", ({ name }) => ({ text: `Hello, ${name}` }));

const weir = new Weir({ token: readFileSync(process.argv[2], "utf8").trim() });
weir.worker({ workflows: [workflow("greeting").step(greet)] });
process.once("SIGTERM", () => void weir.close());
