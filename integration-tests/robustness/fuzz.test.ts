import { beforeAll, describe, expect, test } from "@jest/globals";
import type { DescMethod, JsonObject } from "@bufbuild/protobuf";
import { forEach, range, signal, task, workflow } from "../support/definitions.js";
import { Driver } from "../support/driver.js";
import { type Service, startService } from "../support/index.js";
import { METHODS, takesStream } from "../support/methods.js";
import { loggedErrors } from "./helpers.js";
import { overConnectJson, overGrpc, type Reply } from "./raw-calls.js";
import { Requests } from "./requests.js";

const SEED = process.env.WEIR_FUZZ_SEED ?? "1";
const ROUNDS = Number(process.env.WEIR_FUZZ_ROUNDS ?? 12);
/** Nothing here overloads the service or takes its database away, so no retryable code is in order. */
const CLEAR = ["invalid_argument", "not_found", "already_exists", "failed_precondition"];

const mayHold = ({ name, input }: DescMethod) =>
  /^(Watch|Batch|ReadStream|CallStep)/.test(name) || input.fields.some((field) => field.name === "wait");

let service: Service;
beforeAll(async () => void (service = await startService()));

/** Fresh runs at several kinds of step, and the tokens of their tasks. */
async function stock(weir: Driver, { real }: Requests, round: number) {
  const steps = [
    task("own"),
    forEach({}, { handler: "own" }),
    signal("a"),
    { gate: { kind: "GATE_KIND_APPROVAL" } },
  ];
  const runs = await Promise.all(
    [...steps, ...steps].map((step, index) =>
      weir.dispatch(
        workflow([step, task("a")], { queue: "stock" }),
        { items: [1, 2] },
        { idempotencyKey: `${round}/${index}` },
      ),
    ),
  );
  const tasks = await weir.leaseMany("own", 6, { queue: "stock" });
  real.set(
    "run_id",
    runs.map(({ id }) => id),
  );
  real.set("idempotency_key", [...runs.map((run) => run.idempotencyKey), `${round}/a`, `${round}/b`]);
  real.set(
    "definition_hash",
    runs.map((run) => run.definitionHash),
  );
  real.set(
    "token",
    [...tasks, ...(await weir.poll("a"))].map(({ token }) => token),
  );
}

describe.each([
  ["gRPC", overGrpc, true],
  ["Connect JSON", overConnectJson, false],
] as const)("over %s", (protocol, transport, binary) => {
  const served = METHODS.filter((method) => binary || !takesStream(method));
  const requests = new Requests(`${SEED}/${protocol}`);
  const faults = new Map<string, string>();
  let weir: Driver;
  let send: (method: DescMethod, body: Buffer, holds?: boolean) => Promise<Reply>;

  beforeAll(async () => {
    weir = new Driver(service);
    await weir.workflows.registerWorkflow({ definition: workflow([task("a")], { name: "registered" }) });
    const raw = transport(service, weir.namespace);
    send = async (method, body, holds = /^(Watch|ReadStream)/.test(method.name)) => {
      const reply = await raw(method, body, holds ? 500 : 30_000);
      const inBatch = reply.answers.flatMap(
        (answer) => ((answer as JsonObject).answers ?? []) as JsonObject[],
      );
      const errors = inBatch.flatMap(({ error }) =>
        error ? [error as { code: number; message: string }] : [],
      );
      const fine =
        reply.code === "ok" ||
        (reply.code === "held" && holds) ||
        (CLEAR.includes(reply.code) && reply.message);
      const odd = fine ? errors.find(({ code }) => ![3, 5, 6, 9].includes(code)) : reply;
      if (odd)
        faults.set(
          `${method.name}: ${odd.code}: ${odd.message}`,
          body.toString(binary ? "base64" : "utf8", 0, 600),
        );
      return reply;
    };
  });

  function expectNoFaults() {
    const found = Object.fromEntries(faults);
    faults.clear();
    expect({ found, logged: loggedErrors(service).slice(0, 3) }).toEqual({ found: {}, logged: [] });
  }

  test(
    `every RPC answers extreme and malformed requests clearly (seed ${SEED})`,
    async () => {
      const pastValidation = new Set<DescMethod>();
      for (const round of range(ROUNDS)) {
        await stock(weir, requests, round);
        const calls = served.flatMap((method) => {
          // Definitions and results have the most to explore.
          const oddnesses = /^(Dispatch|ReportTasks|CallStep)$/.test(method.name)
            ? [0, 3, 3, 5, 5, 10, 10, 20, 30]
            : [0, 30];
          const wellFormed = oddnesses.map(async (oddness) => {
            const json = requests.wellFormed(method.input, oddness);
            const holds = /"wait":"\d{3,}s"|"hold":true/.test(JSON.stringify(json)) || undefined;
            const { code } = await send(method, requests.encode(method.input, json, binary), holds);
            if (code !== "invalid_argument") pastValidation.add(method);
          });
          return [...wellFormed, send(method, requests.malformed(method.input, binary), mayHold(method))];
        });
        await Promise.all(calls);
      }
      expectNoFaults();
      expect(served.filter((method) => !pastValidation.has(method)).map(({ name }) => name)).toEqual([]);
    },
    ROUNDS * 10_000,
  );

  test("every RPC answers oversized and deeply nested requests clearly", async () => {
    await stock(weir, requests, ROUNDS);
    for (const method of served) {
      const [oversized] = await Promise.all(
        requests.monstrous(method.input, binary).map((body) => send(method, body)),
      );
      if (oversized!.code !== "invalid_argument")
        faults.set(`${method.name} took an oversized request`, oversized!.code);
    }
    expectNoFaults();
  }, 180_000);
});
