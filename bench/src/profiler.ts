// Preloaded into a process that is to be profiled, so that a profile covers only the measured time.
import { writeFileSync } from "node:fs";
import { Session } from "node:inspector/promises";

let session: Session | undefined;

/** Starts a profile, or ends it and writes it to `path`. */
export async function profile(path: string | null): Promise<void> {
  if (!session) (session = new Session()).connect();
  if (path !== null)
    return writeFileSync(path, JSON.stringify((await session.post("Profiler.stop")).profile));
  await session.post("Profiler.enable");
  await session.post("Profiler.start");
}

if (process.env.BENCH_PROFILED) {
  process.on("message", ({ path }: { path: string | null }) => {
    void profile(path).then(() => process.send?.("done"));
  });
  process.channel?.unref();
}
