import { Refusal } from "../../engine/support/errors.js";
import type { Setting } from "../../store/store.js";
import { Batcher } from "../support/batcher.js";
import { type Context, postNotice } from "../support/context.js";

const MAX_PER_KIND_AND_NAMESPACE = 10_000;

const NONE: ReadonlyMap<string, never> = new Map<string, never>();

/**
 * What operators set while the service runs. Every replica keeps all of it in memory, so that using it costs
 * nothing, and reads it again when told of a change, and every few seconds in case it was not told.
 */
export class Settings {
  private byKind = new Map<string, Map<string, Map<string, unknown>>>();
  /** One read at a time, so that an older one never replaces a newer. */
  private readonly reads: Batcher<undefined>;

  constructor(private readonly context: Context) {
    this.reads = new Batcher(context.host, () => this.read());
  }

  /** The values of one kind in one namespace, by key. */
  of<Value>(kind: string, namespace: string): ReadonlyMap<string, Value> {
    return (this.byKind.get(kind)?.get(namespace) as Map<string, Value> | undefined) ?? NONE;
  }

  namespacesWith(kind: string): string[] {
    return [...(this.byKind.get(kind)?.keys() ?? [])];
  }

  /** Without a value, it deletes. This replica has the change when the promise resolves. */
  async put(setting: Setting): Promise<void> {
    const { context } = this;
    const known = this.of(setting.kind, setting.namespace);
    if (setting.value !== undefined && !known.has(setting.key) && known.size >= MAX_PER_KIND_AND_NAMESPACE) {
      throw new Refusal(
        "precondition",
        `there are already ${String(known.size)} ${setting.kind} settings, and no more are allowed`,
      );
    }
    await context.store.writeSetting(setting);
    postNotice(context, { kind: "settings" });
    await this.refresh();
  }

  refresh(): Promise<void> {
    return this.reads.add(undefined);
  }

  private async read(): Promise<void> {
    const byKind: typeof this.byKind = new Map();
    for (const { kind, namespace, key, value } of await this.context.store.readSettings()) {
      const namespaces = byKind.get(kind) ?? new Map<string, Map<string, unknown>>();
      byKind.set(
        kind,
        namespaces.set(namespace, (namespaces.get(namespace) ?? new Map<string, unknown>()).set(key, value)),
      );
    }
    this.byKind = byKind;
  }
}
