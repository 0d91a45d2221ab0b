// Commands import this lazily: it loads the whole service, which a client command should not wait for.
export { createLog } from "./log.js";
export { runService } from "./run-service.js";
export { untilSignal } from "./signals.js";
