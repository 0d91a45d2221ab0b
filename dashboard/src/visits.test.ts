import { fromJson, type JsonObject } from "@bufbuild/protobuf";
import { expect, test } from "@jest/globals";
import { RunEventSchema } from "@weir/sdk/proto";
import { visitsOf } from "./run/visits.js";

const at = (step: string, ...kinds: JsonObject[]) =>
  kinds.map((kind) => fromJson(RunEventSchema, { step, ...kind }));
const BEGINS: JsonObject[] = [{ stepStarted: {} }, { taskLeased: { attempt: 1 } }];

test("a late result and a cost are not taken for those of the attempt that is open", () => {
  const late = { taskCompleted: { attempt: 1, late: true, costUnits: 9, outputJson: '{"lost":true}' } };
  const events = [
    ...at("race", { costReported: { attempt: 1, costUnits: 9 } }),
    ...at("next", { taskLeased: { attempt: 1 } }, { costReported: { attempt: 1, costUnits: 2 } }),
    ...at("race", late),
    ...at(
      "next",
      { taskCompleted: { attempt: 1, costUnits: 3, outputJson: '{"n":1}' } },
      { stepCompleted: {} },
    ),
    ...at("last", ...BEGINS),
  ];
  const [next] = visitsOf(events, []);
  expect(next).toMatchObject({ title: "next", attempts: [{ costUnits: 3n }], changes: [{ key: "n" }] });
  expect(next?.notes.map(({ step }) => step)).toEqual(["race", "next", "race"]);
});
