import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import {
  BudgetExceededError,
  type Definition,
  parseJson,
  RunCancelledError,
  RunFailedError,
  type RunRight,
  stringifyJson,
  Weir,
  WeirError,
  type Worker,
} from "@weir/sdk";
import { HANDLERS, lastTasks, release, send } from "./handlers.js";
import { script } from "./script.js";
import { BUILT } from "./workflows.js";

type Texts = "client" | "address" | "workflow" | "inputJson" | "runId" | "name" | "dataJson" | "reason";

/** The fields of every `op` together. */
interface Request
  extends
    Record<Texts | "worker" | "queue" | "text", string>,
    Partial<Record<"namespace" | "token" | "tokenFile" | "caPem" | "key" | "signalId", string>>,
    Partial<Record<"afterPosition" | "contentType", string>>,
    Partial<Record<"maxArtifactBytes" | "lifetimeMs", number>>,
    Partial<
      Record<"retryForMs" | "maxStateBytes" | "afterSequence" | "concurrency" | "graceMs" | "units", number>
    > {
  id: number;
  op: keyof typeof OPS;
  built: keyof typeof BUILT;
  rejectMismatch?: boolean;
  rights: RunRight[];
}

const clients = new Map<string, Weir>();
const workers = new Map<string, Worker>();

const OPS = {
  async connect(request: Request): Promise<void> {
    const { client, address, namespace, tokenFile, caPem: ca, retryForMs } = request;
    const token = tokenFile ? (): string => readFileSync(tokenFile, "utf8") : request.token;
    clients.set(client, new Weir({ address, namespace, token, tls: ca ? { ca } : false, retryForMs }));
  },
  register: ({ built }: Request, weir: Weir): Promise<object> => weir.register(BUILT[built]),
  async dispatch(request: Request, weir: Weir): Promise<object> {
    const { built, workflow, inputJson, key, rejectMismatch, maxStateBytes, maxArtifactBytes } = request;
    const target = built ? (BUILT[built] as Definition<object>) : workflow;
    const options = { idempotencyKey: key, rejectMismatch, budget: { maxStateBytes, maxArtifactBytes } };
    const { id, created, mismatch } = await weir.dispatch(target, parseJson(inputJson) as object, options);
    return { runId: id, created, mismatch };
  },
  async signal({ runId, name, dataJson, signalId }: Request, weir: Weir): Promise<object> {
    const { duplicate } = await weir.run(runId).signal(name, parseJson(dataJson) as object, { signalId });
    return { duplicate };
  },
  async result({ runId }: Request, weir: Weir): Promise<object> {
    return { stateJson: stringifyJson(await weir.run(runId).result()) };
  },
  async cancel({ runId, reason }: Request, weir: Weir): Promise<void> {
    await weir.run(runId).cancel(reason);
  },
  async watch({ runId, afterSequence }: Request, weir: Weir): Promise<void> {
    for await (const { events } of weir.run(runId).watch({ afterSequence })) {
      for (const { sequence } of events) send({ notice: "event", runId, sequence: Number(sequence) });
    }
  },
  async stream({ runId, afterPosition }: Request, weir: Weir): Promise<object> {
    const items = [];
    for await (const { position, part, retracted, chunk } of weir.run(runId).stream({ afterPosition })) {
      items.push({ position, part, retracted, chunkJson: retracted ? "" : stringifyJson(chunk) });
      send({ notice: "item", runId });
    }
    return { items };
  },
  async writeArtifact({ runId, name, text, contentType }: Request, weir: Weir): Promise<object> {
    const { sizeBytes, sha256 } = await weir.run(runId).artifacts.write(name, text, { contentType });
    return { sizeBytes, sha256 };
  },
  async readArtifact({ runId, name }: Request, weir: Weir): Promise<object> {
    return { text: (await weir.run(runId).artifacts.read(name)).toString() };
  },
  async createToken({ runId, rights, lifetimeMs }: Request, weir: Weir): Promise<object> {
    const { token, expireTime } = await weir.run(runId).createToken({ rights, lifetimeMs });
    return { token, expireTimeMs: expireTime.getTime() };
  },
  async startWorker({ worker, queue, concurrency }: Request, weir: Weir): Promise<void> {
    const onError = ({ message }: Error): void => send({ notice: "trouble", message });
    workers.set(worker, weir.worker({ handlers: [...HANDLERS, script], queue, concurrency, onError }));
  },
  stopWorker: ({ worker, graceMs }: Request): Promise<void> =>
    (workers.get(worker) as Worker).stop({ graceMs }),
  release: async ({ runId }: Request): Promise<void> => release(runId),
  reportCost: async ({ runId, units = 0 }: Request): Promise<void> => lastTasks.get(runId)?.reportCost(units),
};

function describe(error: unknown): object {
  if (!(error instanceof WeirError)) return { type: "driver", message: String(error) };
  const common = { code: error.code, message: error.message };
  if (error instanceof BudgetExceededError) return { ...common, type: "budget", budget: error.budget };
  if (error instanceof RunFailedError) {
    return { ...common, type: "run_failed", reason: error.failure.reason, budget: error.failure.budget };
  }
  if (error instanceof RunCancelledError)
    return { ...common, type: "run_cancelled", reason: error.run.cancelReason };
  return { ...common, type: "call" };
}

createInterface(process.stdin)
  .on("line", (line) => {
    const request = JSON.parse(line) as Request;
    OPS[request.op](request, clients.get(request.client) as Weir).then(
      (result) => send({ id: request.id, result: result ?? {} }),
      (error: unknown) => send({ id: request.id, error: describe(error) }),
    );
  })
  .on("close", () => process.exit());
