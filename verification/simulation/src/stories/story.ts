import assert from "node:assert/strict";
import { fromJson, type JsonObject } from "@bufbuild/protobuf";
import { type LeasedTask, WorkflowSchema } from "@weir/sdk/proto";
import type { Run } from "@weir/service/dist/engine/model/run.js";
import { unrest } from "../checks/rest.js";
import { type LedgerAccount, Truth } from "../checks/truth.js";
import { Cluster, type Replica } from "../world/cluster.js";
import { Gateway, type Init, type Name, type Response } from "../world/gateway.js";
import { Machine } from "../world/machine.js";
import { World } from "../world/world.js";

const CALM_SEED = 4;
const DEAF = { begin: () => ({ answered: (): void => undefined, refused: (): void => undefined }) };

/** The simulated service with no chance faults, for a test that scripts one race or lets hours pass. */
export class Story {
  readonly world = new World(CALM_SEED);
  readonly truth = new Truth(this.world);
  readonly cluster = new Cluster(this.world, this.truth.tables);
  private readonly caller = new Machine(this.world, "the test");

  static async play(script: (story: Story, replica: Replica) => Promise<void>): Promise<void> {
    const story = new Story();
    const { world } = story;
    // The script's own faults are held to the bounds of a seed that has some.
    Object.assign(world, { calm: false });
    let failure: { error: unknown } | undefined = { error: new Error("the story ran out of things to do") };
    void story.cluster
      .launch()
      .then((replica) => script(story, replica))
      .then(
        () => (failure = undefined),
        (error: unknown) => (failure = { error }),
      )
      .finally(() => world.scheduler.stop());
    await world.scheduler.run(world.fail);
    assert.equal(world.failure, undefined);
    if (failure as typeof failure | undefined) throw failure.error;
  }

  async call<N extends Name>(name: N, init: Init<N>, via?: Replica): Promise<Response<N>> {
    const cluster = via ? { replicas: [via] } : this.cluster;
    const { response, code } = await new Gateway(this.world, cluster, DEAF, "default").call(
      this.caller,
      name,
      init,
    );
    return response ?? assert.fail(`${name} was refused with the code ${String(code)}`);
  }

  /** Takes a definition as ProtoJSON, and returns the run's id. */
  async dispatch(definition: JsonObject, input: JsonObject = {}, via?: Replica): Promise<string> {
    const target = {
      case: "definition",
      value: fromJson(WorkflowSchema, { name: "story", ...definition }),
    } as const;
    const initialState = { case: "inputJson", value: JSON.stringify(input) } as const;
    return (await this.call("dispatch", { target, initialState }, via)).run?.id ?? "";
  }

  async poll(handler: string, via?: Replica): Promise<LeasedTask[]> {
    const request = { handlers: [{ name: handler }], maxTasks: 100, wait: { seconds: 2n } };
    return (await this.call("pollTasks", request, via)).tasks;
  }

  async complete({ token }: LeasedTask, via?: Replica): Promise<void> {
    await this.call(
      "reportTasks",
      { results: [{ token, outcome: { case: "outputJson", value: "{}" } }] },
      via,
    );
  }

  async work(handler: string, via?: Replica): Promise<void> {
    const [task] = await this.poll(handler, via);
    await this.complete(task ?? assert.fail(`no task came for ${handler}`), via);
  }

  sleep(durationMs: number): Promise<void> {
    return this.world.scheduler.sleep(durationMs);
  }

  run(runId: string): Run {
    return this.truth.account(runId).run;
  }

  /** The ledgers that are not deleted. */
  get ledgers(): LedgerAccount[] {
    return [...this.truth.ledgers.values()].filter(({ deleted }) => !deleted);
  }

  /** Why the service is not at rest, if it is not. */
  get unrest(): string | undefined {
    return unrest(this.world, this.truth, this.cluster);
  }
}
