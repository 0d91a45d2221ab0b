import { once } from "node:events";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { Weir } from "@weir/sdk";
import { startLocalService } from "./local-service.js";
import { play } from "./scenes.js";
import { count, interruption, printable, say } from "./terminal.js";
import { findTextFiles } from "./text-files.js";

const USAGE = "usage: npm run demo [-- [--mongodb-uri URI] [FOLDER]]";
const MAX_SKIPPED_SHOWN = 10;

async function main(): Promise<number> {
  const options = { help: { type: "boolean", short: "h" }, "mongodb-uri": { type: "string" } } as const;
  const { values, positionals } = parseArgs({ options, allowPositionals: true });
  const [given, ...extra] = positionals;
  const mongodbUri = values["mongodb-uri"];
  if (values.help) {
    say(USAGE);
    return 0;
  }
  if (extra.length > 0) throw new Error(`the demo takes one folder; ${USAGE}`);
  // npm runs scripts in the project's root, and says in INIT_CWD where the user was.
  const folder = given ? resolve(process.env.INIT_CWD ?? ".", given) : join(__dirname, "../../../docs");
  const { files, skipped } = await findTextFiles(folder);

  const interrupted = interruption();
  say(`Reading ${count(files.length, "text file")} in ${folder}`);
  for (const { file, reason } of skipped.slice(0, MAX_SKIPPED_SHOWN)) say(`Skipping ${file}: ${reason}`);
  if (skipped.length > MAX_SKIPPED_SHOWN) say(`Skipping ${skipped.length - MAX_SKIPPED_SHOWN} more`);

  say(`Starting Weir and a temporary ${mongodbUri ? "database" : "MongoDB"}`);
  const service = startLocalService(mongodbUri);
  const stopping = new AbortController();
  const played = service.listening.then(async ({ address, dashboardUrl }) => {
    say(`Dashboard: ${dashboardUrl}`);
    const weir = new Weir({ address });
    await play(weir, folder, files.length, stopping.signal);
    await weir.close();
    if (process.stdin.isTTY && process.stdout.isTTY) {
      say(`These runs are in the dashboard at ${dashboardUrl} until you press Enter.`);
      await once(process.stdin, "data");
    }
    return 0;
  });
  try {
    return await Promise.race([interrupted, played, service.ended]);
  } finally {
    stopping.abort();
    await service.stop();
  }
}

// After an interruption the client would go on calling the service that has just been stopped.
main().then(
  (code) => process.exit(code),
  (error: Error) => {
    console.error(`error: ${printable(error.message)}`);
    process.exit(1);
  },
);
