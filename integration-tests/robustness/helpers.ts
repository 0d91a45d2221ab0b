import * as os from "node:os";
import { MongoClient } from "mongodb";
import { afterFile, mongodbUri, type Service } from "../support/index.js";

export const MIB = 1024 * 1024;

export function openDatabase(name: string | undefined) {
  const client = new MongoClient(mongodbUri, { runtimeAdapters: { os } });
  afterFile(() => client.close());
  return client.db(name);
}

export function loggedErrors(service: Service) {
  return service.process.log.filter(({ level }) => level === "error" || Number(level) >= 50);
}

/** Does something for each index, four at a time, which no bound of a replica refuses. */
export async function inTurns<T>(count: number, action: (index: number) => Promise<T>) {
  const results: T[] = [];
  let next = 0;
  const lanes = Array.from({ length: 4 }, async () => {
    for (let index; (index = next++) < count;) results[index] = await action(index);
  });
  await Promise.all(lanes);
  return results;
}
