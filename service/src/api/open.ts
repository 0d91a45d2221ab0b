import type { Logger } from "pino";
import { nodeHost } from "../runtime/host.js";
import { Runtime } from "../runtime/runtime.js";
import { type MongoOptions, openMongoStore } from "../store/mongo/connect.js";
import { createApi } from "./api.js";
import type { Api } from "./route.js";

export interface ApiOptions extends MongoOptions {
  readonly sweep: boolean;
  readonly log: Logger;
}

/** Starts a replica on MongoDB. */
export async function openApi(options: ApiOptions): Promise<Api> {
  const { log, sweep } = options;
  const store = await openMongoStore(options, log);
  const runtime = new Runtime({ store, host: nodeHost, log, sweep });
  try {
    await runtime.start();
  } catch (error) {
    await store.close();
    throw error;
  }
  return createApi(runtime);
}
