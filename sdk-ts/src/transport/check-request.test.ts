import { expect, test } from "@jest/globals";
import { create, fromJson } from "@bufbuild/protobuf";
import everything from "../../../verification/conformance/workflows/everything.json";
import { Weir } from "../index.js";
import * as pb from "../proto.js";
import { checkRequest } from "./check-request.js";

const { dispatch, listRuns, cancelRun, watchRun } = pb.WorkflowService.method;
const inline = (definition: object) => ({ target: { case: "definition", value: definition } });

/** A closed client, so that a request which passes its checks fails with "cancelled" and goes nowhere. */
async function closed() {
  const weir = new Weir();
  await weir.close();
  return weir;
}

test.each<[typeof dispatch | typeof listRuns | typeof cancelRun, unknown, string]>([
  [listRuns, { workflowNmae: "a" }, 'the request has no field "workflowNmae"; it takes '],
  [listRuns, { workflow_name: "a" }, "workflowName"],
  [cancelRun, { runId: "a" }, 'has no field "runId"; write run: { case: "runId", value }'],
  [cancelRun, { run: { case: "id", value: "a" } }, 'the request["run"] has no case "id"; it takes runId'],
  [cancelRun, { run: { runId: "a" } }, 'has no field "runId"; it takes case, value'],
  [cancelRun, { run: { value: "a" } }, "has no case undefined"],
  [cancelRun, { cascade: "false" }, 'the request["cascade"] must be a boolean'],
  [dispatch, { budget: { maxCost: 1n } }, 'the request["budget"] has no field "maxCost"'],
  [
    dispatch,
    inline({ steps: [{}, { kind: { case: "task", value: { retry: { attempts: 1 } } } }] }),
    '["target"]["value"]["steps"][1]["kind"]["value"]["retry"] has no field "attempts"',
  ],
  [dispatch, { wait: "5s" }, 'the request["wait"] must be a plain object'],
  [dispatch, { labels: new Map([["a", "b"]]) }, '["labels"] must be a plain object'],
  [dispatch, { labels: { a: {} } }, '["labels"]["a"] must be a string'],
  [dispatch, inline({ steps: {} }), "must be an array"],
  [dispatch, { initialState: { case: "input", value: { file: Buffer.alloc(1) } } }, "an instance of Buffer"],
  [listRuns, undefined, "the request must be a plain object"],
])("a call refuses what encoding would drop or garble: %#", async (method, request, message) => {
  await expect((await closed()).call(method as typeof dispatch, request as object)).rejects.toMatchObject({
    code: "invalid_argument",
    message: expect.stringContaining(message),
  });
});

test("so does a stream", async () => {
  const messages = (await closed()).stream(watchRun, { afterSequenze: 1n } as object);
  await expect(messages.next()).rejects.toThrow('has no field "afterSequenze"');
});

test("whole messages pass, and so do unset fields and any key of users' JSON", () => {
  const definition = fromJson(pb.WorkflowSchema, everything as never);
  const initialState = { case: "input" as const, value: { any: { key: [1] } } };
  for (const request of [
    create(dispatch.input, { target: { case: "definition", value: definition }, initialState }),
    { budget: undefined, target: { case: undefined }, labels: { case: "a" } },
  ]) {
    expect(() => checkRequest(dispatch.input, request)).not.toThrow();
  }
});
