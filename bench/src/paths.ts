import { homedir } from "node:os";
import { join } from "node:path";

export const BENCH = join(__dirname, "..");
export const ROOT = join(BENCH, "..");
export const IS_ROOT = process.getuid?.() === 0;

/** Root runs PostgreSQL as another user, who cannot read root's home. */
const CACHE = IS_ROOT
  ? "/var/cache/weir-bench"
  : join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "weir", "bench");

/** The programs that come from conda-forge, each with a prefix of its own. */
export const TOOLS = {
  node: "nodejs=24",
  postgres: "postgresql=18",
  temporal: "temporalio-cli=1.7",
} as const;

export type Tool = keyof typeof TOOLS;

export function toolPrefix(tool: Tool): string {
  return join(CACHE, tool);
}

export function toolBinary(tool: Tool, name: string = tool): string {
  return join(toolPrefix(tool), "bin", name);
}
