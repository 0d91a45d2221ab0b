import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { ROOT } from "../support/index.js";

/** Runs a program to its end, with no Weir settings but these, and returns what it printed. */
export async function runProgram(
  command: string,
  args: string[],
  settings: Record<string, string> = {},
  cwd = ROOT,
  timeoutMs = 50_000,
) {
  // Under "npm run", npm's own variables would give another npm the checkout and its settings.
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(WEIR_|npm_config_(local_prefix|ignore_scripts)$)/.test(name),
  );
  const env = { ...Object.fromEntries(inherited), FORCE_COLOR: "0", ...settings };
  const { stdout } = await promisify(execFile)(command, args, { cwd, env, timeout: timeoutMs }).catch(
    (error: Error & { stdout: string }) => Promise.reject(new Error(`${error.message}\n${error.stdout}`)),
  );
  return stdout;
}
