import type * as s from "@weir/service/dist/store/store.js";
import type { Link } from "./link.js";
import type { Tables } from "./tables.js";

function versionId({ namespace, name }: s.Registration, version: string): string {
  return JSON.stringify([namespace, name, version]);
}

/** The part of the fake store that belongs to no run: definitions, their versions, and settings. */
export class FakeCatalog {
  constructor(
    protected readonly tables: Tables,
    protected readonly link: Link,
  ) {}

  async writeDefinition(namespace: string, hash: string, json: string): Promise<void> {
    await this.insertMissing(this.tables.definitions, `${namespace}:${hash}`, json);
  }

  readDefinition(namespace: string, hash: string): Promise<string | undefined> {
    return this.link.read(() => this.tables.definitions.get(`${namespace}:${hash}`));
  }

  async register(
    registration: s.Registration,
    hash: string,
    makeDefault: boolean | undefined,
  ): Promise<string> {
    const { versions } = this.tables;
    const id = versionId(registration, registration.version);
    await this.insertMissing(versions, id, { hash, promote: makeDefault !== false });
    const stored = await this.link.read(() => versions.get(id));
    if (stored?.hash === hash && (makeDefault ?? stored.promote)) {
      for (const key of [versionId(registration, "\0default"), id])
        await this.link.write([key], () => versions.set(key, { hash, promote: false }));
    }
    return stored?.hash ?? hash;
  }

  resolve(registrations: readonly s.Registration[]): Promise<(string | undefined)[]> {
    return this.readEach(
      registrations,
      (each) => this.tables.versions.get(versionId(each, each.version || "\0default"))?.hash,
    );
  }

  async writeSetting(setting: s.Setting): Promise<void> {
    const { settings } = this.tables;
    const id = JSON.stringify([setting.kind, setting.namespace, setting.key]);
    await this.link.write([id], () =>
      setting.value === undefined ? settings.delete(id) : settings.set(id, JSON.stringify(setting)),
    );
  }

  readSettings(): Promise<s.Setting[]> {
    return this.link.read(() =>
      Array.from(this.tables.settings.values(), (json) => JSON.parse(json) as s.Setting),
    );
  }

  protected readEach<Key, T>(keys: readonly Key[], get: (key: Key) => T): Promise<T[]> {
    return this.link.read(() => keys.map(get));
  }

  private insertMissing<T>(table: Map<string, T>, id: string, value: T): Promise<unknown> {
    return this.link.write([id], () => table.has(id) || table.set(id, value));
  }
}
