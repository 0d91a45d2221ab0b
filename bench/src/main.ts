import { mkdirSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, networkInterfaces, totalmem } from "node:os";
import { dirname } from "node:path";
import { compare } from "./compare/compare.js";
import { parseOptions } from "./options.js";
import { scale } from "./scale/scale.js";

async function main(args: string[]): Promise<void> {
  // Restate calls the internet at start-up whatever its settings, and the peers use fixed ports.
  if (Object.keys(networkInterfaces()).join() !== "lo") {
    throw new Error("The benchmark runs only where loopback is the sole network. Use: npm run bench");
  }
  const options = parseOptions(args);
  const { markdown, measurements, failures } = await (options.command === "scale" ? scale : compare)(options);

  const memoryGib = Math.round(totalmem() / 2 ** 30);
  const machine = `${availableParallelism()} cores of ${cpus()[0]?.model}, ${memoryGib} GiB, Node ${process.version}`;
  const command = ["npm run bench", ...(args.length > 0 ? ["--"] : []), ...args].join(" ");
  console.log(`\n\`${command}\` on ${machine}\n\n${markdown}`);
  for (const failure of failures) console.log(`\nFAILED: ${failure}`);
  if (options.jsonPath) {
    mkdirSync(dirname(options.jsonPath), { recursive: true });
    writeFileSync(options.jsonPath, JSON.stringify({ command, machine, measurements, failures }, null, 2));
  }
  process.exit(failures.length > 0 ? 1 : 0);
}

// Exiting runs the hooks that end the processes and delete their stores.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit(130));

main(process.argv.slice(2)).catch((error: Error) => {
  console.error(error.message);
  process.exit(1);
});
