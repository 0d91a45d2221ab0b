import { expect, test } from "@jest/globals";
import { Code } from "@connectrpc/connect";
import { RunStatus } from "@weir/sdk/proto";
import { range, task, workflow } from "../support/definitions.js";
import { byId, byKey, byName, Driver, inline, overBothProtocols, refusal } from "../support/driver.js";
import { Service, stubs } from "../support/index.js";

const research = workflow([task("plan")], { name: "research_run" });
const keyed = (input: string, definition = research, idempotencyKey = "brief:42:research") => ({
  ...inline(definition, input),
  idempotencyKey,
});

overBothProtocols((connect) => {
  test("a repeated dispatch returns the first run and starts nothing, whatever its status", async () => {
    const weir = connect();
    const first = await weir.workflows.dispatch(keyed('{"brief_id":42,"tags":{"a":1,"b":2}}'));
    const again = () => weir.workflows.dispatch(keyed('{ "tags": {"b":2,"a":1},\n"brief_id": 42 }'));
    expect(first).toMatchObject({ created: true, mismatch: false });
    const same = { created: false, mismatch: false, run: { id: first.run!.id } };
    expect(await again()).toMatchObject(same);
    await weir.fail(await weir.lease("plan"));
    expect(await again()).toMatchObject(same);
    await weir.workflows.cancelRun(byKey("brief:42:research"));
    expect(await again()).toMatchObject(same);
    expect(await weir.poll("plan")).toEqual([]);
  });

  test("a key is shared by all workflow names, and another name or input is flagged", async () => {
    const { workflows } = connect();
    const { run } = await workflows.dispatch(keyed('{"id":9007199254740992}'));
    for (const other of [
      keyed('{"id":9007199254740993}'),
      keyed('{"id":9007199254740992}', workflow([task("other")])),
    ]) {
      expect(await workflows.dispatch(other)).toMatchObject({
        created: false,
        mismatch: true,
        run: { id: run!.id },
      });
      await refusal(workflows.dispatch({ ...other, rejectMismatch: true }), Code.AlreadyExists);
    }
  });

  test("keys are trimmed and case-sensitive, and may not be blank", async () => {
    const weir = connect();
    const idOf = async (key: string) => (await weir.workflows.dispatch(keyed("{}", research, key))).run!.id;
    const id = await idOf(" key\t");
    expect(await idOf("key")).toBe(id);
    expect(await idOf("Key")).not.toBe(id);
    expect((await weir.workflows.getRun(byKey("key\n"))).run).toMatchObject({ id, idempotencyKey: "key" });
    await refusal(idOf("  "), Code.InvalidArgument);
  });

  test("without a key, every dispatch starts a run", async () => {
    const weir = connect();
    expect((await weir.dispatch(research)).id).not.toBe((await weir.dispatch(research)).id);
  });

  test("calls that race on two replicas make one run, and one of them hears created", async () => {
    const one = connect();
    const other = new Driver(await (one.ports as Service).replica(), one.protocol, one.namespace);
    for (const round of range(10)) {
      const request = keyed("{}", research, `race ${round}`);
      const answers = await Promise.all(
        range(12).map((n) => (n % 2 ? one : other).workflows.dispatch(request)),
      );
      expect(new Set(answers.map(({ run }) => run!.id)).size).toBe(1);
      expect(answers.filter(({ created }) => created)).toHaveLength(1);
    }
    expect((await one.workflows.listRuns({})).runs).toHaveLength(10);
    await (other.ports as Service).stop();
  });

  test("namespaces share no keys, runs, workflows or tasks", async () => {
    const [blue, green] = [connect(), connect()];
    await blue.workflows.registerWorkflow({ definition: research });
    const run = (await blue.workflows.dispatch(keyed("{}"))).run!;
    await refusal(green.get(run), Code.NotFound);
    await refusal(green.workflows.cancelRun(byId(run)), Code.NotFound);
    await refusal(green.events(run), Code.NotFound);
    await refusal(green.workflows.dispatch(byName("research_run")), Code.NotFound);
    expect(await green.poll("plan")).toEqual([]);
    expect((await green.workflows.listRuns({})).runs).toEqual([]);
    const spy = await green.outcome([{ waitForWorkflow: { stateKey: "id" } }], { id: run.id });
    expect(spy.status).toBe(RunStatus.FAILED);
    expect((await green.workflows.dispatch(keyed("{}"))).created).toBe(true);
  });

  test("a call without a namespace is in the one named default", async () => {
    const { ports, protocol } = connect();
    const { run } = await stubs(ports, protocol).workflows.dispatch(inline(research));
    expect((await new Driver(ports, protocol, "default").get(run!)).id).toBe(run!.id);
  });
});
