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
