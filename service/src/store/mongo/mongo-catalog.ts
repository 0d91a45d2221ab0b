import type * as s from "../store.js";
import type { Database } from "./database.js";
import * as documents from "./documents.js";

interface WorkflowDocument {
  _id: string;
  hash: string;
  /** Kept until the default points here, so that a registration that was cut short can be repeated. */
  promote?: true;
}

/** The part of the store that does not grow with the runs: definitions, their versions, and settings. */
export class MongoCatalog {
  constructor(protected readonly database: Database) {}

  writeDefinition(namespace: string, hash: string, json: string): Promise<void> {
    return this.database.insertMissing("definitions", [{ _id: `${namespace}:${hash}`, ns: namespace, json }]);
  }

  async readDefinition(namespace: string, hash: string): Promise<string | undefined> {
    return (await this.database.find<{ json: string }>("definitions", { _id: `${namespace}:${hash}` }))[0]
      ?.json;
  }

  async register(
    registration: s.Registration,
    hash: string,
    makeDefault: boolean | undefined,
  ): Promise<string> {
    const _id = documents.workflowId(registration, registration.version);
    const fields = {
      ns: registration.namespace,
      name: registration.name,
      version: registration.version,
      hash,
    };
    await this.database.insertMissing("workflows", [
      { _id, ...fields, promote: makeDefault !== false || undefined },
    ]);
    const [stored] = await this.database.find<WorkflowDocument>("workflows", { _id });
    if (stored?.hash === hash && (makeDefault ?? stored.promote)) {
      await this.database.update("workflows", [
        { q: { _id: documents.workflowId(registration, null) }, u: fields, upsert: true },
      ]);
      await this.database.update("workflows", [{ q: { _id }, u: { $unset: { promote: 1 } } }]);
    }
    return stored?.hash ?? hash;
  }

  async resolve(registrations: readonly s.Registration[]): Promise<(string | undefined)[]> {
    const ids = registrations.map((registration) =>
      documents.workflowId(registration, registration.version || null),
    );
    return (await this.database.findByIds<WorkflowDocument>("workflows", ids)).map(
      (document) => document?.hash,
    );
  }

  async writeSetting({ kind, namespace, key, value }: s.Setting): Promise<void> {
    const q = { _id: JSON.stringify([kind, namespace, key]) };
    if (value === undefined) await this.database.delete("settings", [q]);
    else
      await this.database.update("settings", [
        { q, u: { kind, ns: namespace, key, json: JSON.stringify(value) }, upsert: true },
      ]);
  }

  async readSettings(): Promise<s.Setting[]> {
    const found = await this.database.find<{ kind: string; ns: string; key: string; json: string }>(
      "settings",
      {},
      { hint: "_id_" },
    );
    return found.map(({ kind, ns, key, json }) => ({
      kind,
      namespace: ns,
      key,
      value: JSON.parse(json) as unknown,
    }));
  }
}
