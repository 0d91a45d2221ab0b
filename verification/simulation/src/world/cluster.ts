import { inspect } from "node:util";
import { createApi } from "@weir/service/dist/api/api.js";
import type { Api } from "@weir/service/dist/api/route.js";
import { WRITES_REFUSED } from "@weir/service/dist/runtime/queries/health.js";
import { Runtime } from "@weir/service/dist/runtime/runtime.js";
import type { Log } from "@weir/service/dist/runtime/support/context.js";
import { StoreError } from "@weir/service/dist/store/store.js";
import { FakeStore } from "../store/fake-store.js";
import { FaultyLink } from "../store/faulty-link.js";
import type { Tables } from "../store/tables.js";
import { Machine } from "./machine.js";
import type { World } from "./world.js";

export interface Replica {
  readonly machine: Machine;
  readonly link: FaultyLink;
  readonly runtime: Runtime;
  readonly api: Api;
}

/** The real service, several times over. A replica that goes is replaced. */
export class Cluster {
  /** Those that take calls. */
  readonly replicas: Replica[] = [];
  /** How many are on their way in or out. */
  changing = 0;
  private launched = 0;

  constructor(
    private readonly world: World,
    private readonly tables: Tables,
  ) {}

  async launch(): Promise<Replica> {
    const { world } = this;
    const machine = new Machine(world, `replica ${String(++this.launched)}`);
    const link = new FaultyLink(world, machine);
    const print: Log["debug"] = (details, message) =>
      world.print?.(`${machine.name}: ${message} ${JSON.stringify(details)}`);
    const log: Log = {
      debug: print,
      info: print,
      warn: print,
      error(details, message): void {
        if (message === WRITES_REFUSED) print(details, message);
        else if (machine.alive) world.fail(`${machine.name} logged an error: ${message} ${inspect(details)}`);
      },
    };
    const runtime = new Runtime({ store: new FakeStore(this.tables, link), host: machine, log, sweep: true });
    try {
      await runtime.start();
    } catch (error) {
      if (!(error instanceof StoreError)) throw error;
      await world.scheduler.sleep(500);
      return this.launch();
    }
    world.record(`${machine.name} is up as ${runtime.context.replicaId}`);
    const replica = { machine, link, runtime, api: createApi(runtime) };
    this.replicas.push(replica);
    return replica;
  }

  crash(replica: Replica): void {
    this.replace(replica, "crashes", () => Promise.resolve());
  }

  shutDown(replica: Replica): void {
    this.replace(replica, "shutdowns", async () => {
      this.world.record(`${replica.machine.name} shuts down`);
      replica.api.drain();
      await replica.machine.sleep(this.world.random.between(0, 300));
      await replica.api.close();
    });
  }

  private replace(replica: Replica, what: string, stop: () => Promise<void>): void {
    const { world, replicas } = this;
    if (!replicas.includes(replica)) return;
    replicas.splice(replicas.indexOf(replica), 1);
    const restart = async (): Promise<void> => {
      this.changing++;
      await stop();
      replica.machine.kill();
      await world.scheduler.sleep(world.trouble(what, world.random.between(10, 1500)));
      await this.launch();
      this.changing--;
    };
    world.spawn(restart());
  }
}
