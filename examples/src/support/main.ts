// `npm run support`: starts Weir, a provider, the backend and the agent.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { Weir } from "@weir/sdk";
import { startLocalService } from "../demo/local-service.js";
import { interruption, printable, say } from "../demo/terminal.js";
import { serveBackend } from "./backend.js";
import { listen } from "./http.js";
import { startProvider } from "./provider.js";
import { supportScript } from "./script.js";

const USAGE = "usage: npm run support [-- [--no-agent] [--port PORT] [--mongodb-uri URI]]";
const OPTIONS = {
  help: { type: "boolean", short: "h" },
  "no-agent": { type: "boolean" },
  port: { type: "string", default: "0" },
  "mongodb-uri": { type: "string" },
} as const;

type Settings = Record<string, string>;

/** A key alone does not choose a real provider: many shells have one, and nobody should pay by surprise. */
async function providerSettings(): Promise<Settings> {
  if (process.env.OPENAI_BASE_URL) {
    if (!process.env.OPENAI_MODEL) throw new Error("OPENAI_BASE_URL needs OPENAI_MODEL too");
    return {};
  }
  const { baseUrl } = await startProvider(supportScript);
  return { OPENAI_BASE_URL: baseUrl, OPENAI_API_KEY: "none", OPENAI_MODEL: "scripted" };
}

/** Starts the agent again whenever it is killed, as a supervisor would. */
async function keepAgentRunning(
  settings: Settings,
  signal: AbortSignal,
  onReady: () => void,
): Promise<never> {
  for (;;) {
    const agent = spawn(process.execPath, [join(__dirname, "agent.js")], {
      env: { ...process.env, ...settings },
      stdio: ["ignore", "pipe", "inherit"],
      signal,
    });
    agent.stdout.pipe(process.stdout, { end: false });
    agent.stdout.once("data", onReady);
    const [code] = (await once(agent, "exit")) as [number | null];
    if (code !== null) throw new Error(`the agent ended with the code ${code}`);
  }
}

async function main(): Promise<number> {
  const { values } = parseArgs({ options: OPTIONS });
  if (values.help) {
    say(USAGE);
    return 0;
  }
  const interrupted = interruption();
  const provider = await providerSettings();
  // It listens first, because Weir must be told the page's origin.
  const site = await listen(Number(values.port));
  const service = startLocalService(values["mongodb-uri"], { WEIR_ALLOWED_ORIGINS: site.origin });
  const stopping = new AbortController();
  const serving = service.listening.then(({ address, dashboardUrl }) => {
    serveBackend(site, new Weir({ address }), new URL(dashboardUrl).origin);
    const settings = { WEIR_ADDRESS: address, ...provider };
    let isAnnounced = false;
    const announce = (): void => {
      if (isAnnounced) return;
      isAnnounced = true;
      say(`Dashboard: ${dashboardUrl}`);
      say(`Page: ${site.origin}/`);
    };
    if (!values["no-agent"]) return keepAgentRunning(settings, stopping.signal, announce);
    const assignments = Object.entries(settings).map(([name, value]) => `${name}=${value}`);
    say(`Start an agent with: ${assignments.join(" ")}`);
    announce();
    return interrupted;
  });
  try {
    return await Promise.race([interrupted, serving, service.ended]);
  } finally {
    stopping.abort();
    await service.stop();
  }
}

main().then(
  (code) => process.exit(code),
  (error: Error) => {
    console.error(`error: ${printable(error.message)}`);
    process.exit(1);
  },
);
