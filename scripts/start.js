// `npm start`: sets up, then becomes `weir dev`.
const parentPid = process.ppid;

require("./setup.js");

// npm passes a signal on to its shell only, which dies of it and would leave the service running.
setInterval(() => {
  if (process.ppid !== parentPid) process.kill(process.pid, "SIGTERM");
}, 250).unref();

process.argv.splice(2, 0, "dev");
require("../service/dist/cli/main.js");
