import { beforeAll, describe, expect, test } from "@jest/globals";
import * as proto from "@weir/sdk/proto";
import { METHODS, takesStream } from "../support/methods.js";
import { attempt, bearing, type Port, type Secured, startSecured } from "./secured.js";

const { Role, WorkflowService } = proto;

const FOLLOWING = "GetRun WatchRun ListEvents ReadStream ReadArtifact Batch";
const ALLOWED = {
  READ: `${FOLLOWING} ListRuns ExportRun GetDefinition WatchRuns ListWorkflows ListQueues ListWorkers ListLimits GetRetention`,
  DISPATCH: `${FOLLOWING} RegisterWorkflow Dispatch Signal AnswerGate CancelRun RetryRun PauseRun ResumeRun WriteArtifact CreateRunToken`,
  WORK: "Work PollTasks ReportTasks Heartbeat CallStep ListSteps",
  ADMIN: METHODS.map(({ name }) => name).join(" "),
};

let weir: Secured;
beforeAll(async () => void (weir = await startSecured()));

describe.each<Port>(["gRPC", "HTTP"])("on the %s port", (port) => {
  const served = METHODS.filter((method) => port === "gRPC" || !takesStream(method));

  /** The RPCs that were not refused with this code. */
  async function escaping(code: string, secret: string | undefined, namespace?: string) {
    const caller = bearing(weir.service, secret, namespace, port);
    const ends = await Promise.all(served.map((method) => attempt(caller, method)));
    expect(ends.filter((end) => ["Unimplemented", "Internal"].includes(end.code))).toEqual([]);
    return served.filter((_, index) => ends[index]!.code !== code).map(({ name }) => name);
  }

  test("no RPC takes a call without a token, or with one that is made up, altered or revoked", async () => {
    const revoked = await weir.grant([Role.ADMIN]);
    await weir.root.revokeToken({ id: revoked.id });
    for (const secret of [undefined, "nonsense", `${weir.rootSecret}x`, revoked.secret])
      expect(await escaping("Unauthenticated", secret)).toEqual([]);
  });

  test("no RPC takes an admin of another namespace", async () => {
    const { secret } = await weir.grant([Role.ADMIN], ["green"]);
    for (const namespace of ["blue", "Green", ""])
      expect(await escaping("PermissionDenied", secret, namespace)).toEqual([]);
  });

  test.each(["READ", "DISPATCH", "WORK", "ADMIN"] as const)(
    "%s allows its RPCs and no other",
    async (role) => {
      const { secret } = await weir.grant([Role[role]]);
      expect((await escaping("PermissionDenied", secret)).sort()).toEqual(
        ALLOWED[role]
          .split(" ")
          .filter((name) => served.some((method) => method.name === name))
          .sort(),
      );
    },
  );

  test("a Batch needs the role of each of its calls", async () => {
    const reader = bearing(weir.service, (await weir.grant([Role.READ])).secret, "blue", port);
    const batch = async (...cases: string[]) => {
      const calls = cases.map((name) => ({ call: { case: name, value: {} } }));
      return (await attempt(reader, WorkflowService.method.batch, { calls })).code;
    };
    expect(await batch("getRun")).toBe("OK");
    expect(await batch("getRun", "dispatch")).toBe("PermissionDenied");
    expect(await batch("signal")).toBe("PermissionDenied");
  });
});
