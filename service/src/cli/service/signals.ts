/** Resolves when the process is asked to stop. Until this is called, such a signal ends the process at once. */
export function untilSignal(): Promise<NodeJS.Signals> {
  return new Promise((resolve) => {
    // The listeners stay: under npm one Ctrl-C arrives twice, from the terminal and from npm.
    for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"] as const) process.on(signal, resolve);
  });
}
