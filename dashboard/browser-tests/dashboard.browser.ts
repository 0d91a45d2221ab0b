import { beforeAll, beforeEach, describe, expect, test } from "@jest/globals";
import { GateAnswer, type Run, RunStatus } from "@weir/sdk/proto";
import {
  forEach,
  quorum,
  range,
  signal,
  start,
  task,
  workflow,
} from "../../integration-tests/support/definitions.js";
import { byId, Driver, eventually } from "../../integration-tests/support/driver.js";
import { type Service, startService, WeirProcess } from "../../integration-tests/support/index.js";
import { stubs } from "../../integration-tests/support/stubs.js";
import { confirm, open, panel, press, says } from "./browser.js";

let service: Service;
let weir: Driver;
beforeAll(async () => void (service = await startService()));
beforeEach(() => void (weir = new Driver(service)));

const LONG = "123456789012345678901234567890";
const gate = (name: string, kind: string) => ({
  name,
  gate: { kind: `GATE_KIND_${kind}`, prompt: `${name}?` },
});
const planner = (needed: number) =>
  workflow([
    start([task("research")], { groupKey: "agents" }),
    { name: "gather", waitForWorkflows: { groupKey: "agents", ...quorum(needed) } },
  ]);

describe("steering a run", () => {
  test("approves a waiting run, by keyboard alone", async () => {
    const run = await weir.dispatch(
      workflow([gate("ship", "DECISION")]),
      {},
      { idempotencyKey: "release:7" },
    );
    const page = await open(weir, "runs");
    await page.getByText("release:7").waitFor();
    await page.keyboard.type("/release:7\n");
    await says(page, "for approval or rejection: ship?");
    for (const key of ["Tab", "Tab", "Enter"]) await page.keyboard.press(key);
    await page.getByRole("dialog", { name: "Approve" }).getByText("ship?").waitFor();
    for (const key of ["Tab", "Tab", "Enter"]) await page.keyboard.press(key);
    await says(page, "Completed");
    expect(await weir.result(run)).toEqual({ ship: { approved: true, data: {} } });
  });

  describe("in a loop of approval and payment", () => {
    const again = { branch: { cases: [{ when: "true", nextStep: "ok" }] } };
    const answers = async (run: Run) =>
      (await weir.workflows.listEvents(byId(run))).events.filter(({ kind }) => kind.case === "gateAnswered");

    test.each([
      ["has heard of it", true],
      ["has not heard of it yet", false],
    ])("an open form does not pass the next visit, when the page %s", async (_when, hears) => {
      const run = await weir.dispatch(workflow([gate("ok", "APPROVAL"), task("pay"), again]));
      const page = await open(weir, `runs/${run.id}`);
      await press(page, "Approve");
      const sent = hears ? Promise.resolve() : page.waitForResponse("**/AnswerGate");
      await page.route("**/GetRun", (route) => sent.then(() => route.continue()));
      await weir.workflows.answerGate({ ...byId(run), answer: GateAnswer.APPROVE });
      await weir.work("pay");
      if (!hears) await confirm(page);
      const dialog = page.getByRole("dialog");
      await dialog.getByRole("alert").getByText("The run has moved on").waitFor();
      expect(await dialog.getByRole("button", { name: "Approve" }).isDisabled()).toBe(true);
      expect(await answers(run)).toHaveLength(1);

      await dialog.getByRole("button", { name: "Close" }).click();
      await press(page, "Approve");
      await confirm(page);
      await weir.lease("pay");
      expect(await answers(run)).toHaveLength(2);
    });

    test("the timeline shows that a timeout removed the last approval", async () => {
      const ok = { ...gate("ok", "APPROVAL"), timeout: "2s", onTimeout: "_end" };
      const run = await weir.dispatch(workflow([ok, again]));
      await weir.workflows.answerGate({ ...byId(run), answer: GateAnswer.APPROVE });
      const page = await open(weir, `runs/${run.id}`);
      await panel(page, "Timeline").getByText("removed ok").waitFor();
      expect(await weir.result(run)).toEqual({});
    });
  });

  test("finds a run whose refund failed, shows its late charge, and tries the refund again", async () => {
    const charge = { ...task("charge"), compensation: { handler: "refund" } };
    await weir.dispatch(workflow([signal("go")]), {}, { idempotencyKey: "plain" });
    const run = await weir.dispatch(workflow([charge]), {}, { idempotencyKey: "owed" });
    const leased = await weir.lease("charge");
    await weir.workflows.cancelRun(byId(run));
    const page = await open(weir, `runs/${run.id}`);
    await says(page, "Waiting for 1 revoked attempt");
    await weir.workers.heartbeat({
      costs: [{ token: leased.token, costUnits: 4n }],
    });
    await weir.report(leased, { outcome: { case: "outputJson", value: '{"cents":5}' }, costUnits: 6n });
    await weir.fail(await weir.lease("refund"));
    await says(page, "Compensation failed");
    await panel(page, "Timeline").getByText("1 late result").click();
    await page.getByText('cost reported: "charge", attempt 1 (cost 4 in all)').waitFor();
    await page.getByText('(cost 6 in all) succeeded with {"cents":5}').waitFor();

    await page.getByRole("link", { name: "Runs" }).click();
    await page.getByText("plain").waitFor();
    await page.getByRole("button", { name: "Compensation failed" }).click();
    await eventually(async () =>
      expect(await page.locator("tbody tr").allInnerTexts()).toEqual([
        expect.stringContaining("Compensation failed"),
      ]),
    );
    await page.getByText("owed").click();
    await press(page, "Retry compensation");
    await says(page, "Undoing");
    await weir.work("refund");
    await says(page, "Cancelled at");
    expect(await page.getByText("Compensation failed").count()).toBe(0);
  });

  test("rescues a run from its budget", async () => {
    const steps = [task("draft", { costUnits: 4 }), task("polish", { costUnits: 4 })];
    const run = await weir.dispatch(workflow(steps, { budget: { maxCostUnits: 5 } }));
    await weir.work("draft");
    const page = await open(weir, `runs/${run.id}`);
    await says(page, "max_cost_units is 5 and it needs 8");
    await press(page, "Raise budget");
    const cost = page.getByRole("dialog").getByRole("textbox", { name: /^Cost/ });
    expect(await cost.inputValue()).toBe("8");
    await cost.fill("20");
    await confirm(page);
    await weir.work("polish");
    await says(page, "Completed");
    expect(await page.getByRole("meter", { name: "Cost" }).getAttribute("aria-valuetext")).toBe("8 of 20");
  });

  test("rescues a run from the limit of its tree, and not from its own", async () => {
    const steps = [task("research", { costUnits: 9 })];
    const definition = { name: "child", steps, budget: { maxTreeCostUnits: 10 } };
    const root = await weir.dispatch(
      workflow([task("plan", { costUnits: 3 }), start([], { definition }), signal("go")], {
        budget: { maxTreeCostUnits: 5 },
      }),
      { items: [1] },
    );
    await weir.work("plan");
    const leasing = weir.lease("research");
    const page = await open(weir, `runs/${root.id}`);
    await panel(page, "Graph of runs").getByText("child", { exact: true }).click();
    await says(page, "max_tree_cost_units is 5");
    await press(page, "Raise tree budget");
    expect(await page.getByRole("dialog").getByRole("textbox").inputValue()).toBe("12");
    expect(await panel(page, "Budget").getByText("Needs").count()).toBe(0);
    await confirm(page);
    await weir.complete(await leasing);
    await says(page, "Completed");
    expect((await weir.get(root)).budget?.limits?.maxTreeCostUnits).toBe(12n);
  });

  test("says which signals a filtered wait takes", async () => {
    const filter = { match: { role: "editor" }, correlationKey: "draft", onlyNew: true };
    const run = await weir.dispatch(workflow([signal("go", { filter })]), { draft: 7 });
    const page = await open(weir, `runs/${run.id}`);
    const rule =
      'has {"role":"editor"} and has the same "draft" as the state and arrives after the step began';
    await says(page, rule);
    await press(page, "Send signal");
    await page.getByRole("dialog").getByText(rule).waitFor();
  });

  test("the keyboard keeps its place after a filter and after an action", async () => {
    const run = await weir.dispatch(workflow([signal("go")]));
    const page = await open(weir, "runs");
    const name = page.getByLabel("Workflow");
    await name.fill("tes");
    await page.keyboard.press("Enter");
    await page.getByText("No run here matches").waitFor();
    await page.keyboard.type("t");
    expect(await name.inputValue()).toBe("test");
    await page.getByRole("link", { name: "Clear" }).click();
    await eventually(async () => expect(await name.inputValue()).toBe(""));
    await page.locator(`a[href$="${run.id}"]`).click();
    await page.getByRole("button", { name: "Pause" }).press("Enter");
    await says(page, "Paused");
    expect(await page.locator(":focus").getAttribute("aria-label")).toBe("Actions");
    for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
    await says(page, "Awaiting signal");
  });

  test("pauses, resumes, signals, rejects, retries and cancels", async () => {
    const run = await weir.dispatch(workflow([signal("go"), gate("ship", "DECISION")]));
    const page = await open(weir, `runs/${run.id}`);
    await press(page, "Pause");
    await says(page, "Paused");
    await press(page, "Resume");
    await says(page, 'the signal "go"');
    await press(page, "Send signal");
    await confirm(page);
    await press(page, "Reject");
    await confirm(page);
    await says(page, "Failed");
    await press(page, "Retry");
    await says(page, "ship?");
    await press(page, "Cancel run");
    await page.getByLabel("Reason").fill("not today");
    await confirm(page);
    await says(page, "Cancelled");
    expect(await weir.get(run)).toMatchObject({ status: RunStatus.CANCELLED, cancelReason: "not today" });
  });
});

describe("following runs", () => {
  test("the graph and the quorum change live", async () => {
    const run = await weir.dispatch(planner(2), { items: range(3) });
    const [first, second, third] = await weir.leaseMany("research", 3);
    const page = await open(weir, `runs/${run.id}`);
    const node = (leased = first!) => panel(page, "Graph of runs").locator(`a[href$="${leased.runId}"]`);
    await says(page, "2 of 3 runs: 0 completed");
    await node(first).getByText("Running").waitFor();
    await weir.complete(first!);
    await node(first).getByText("Completed").waitFor();
    await weir.fail(second!);
    await node(second).getByText("Failed").waitFor();
    await says(page, "1 completed, 1 failed, 1 more needed");
    expect(await page.getByRole("progressbar").getAttribute("aria-valuenow")).toBe("1");
    await weir.complete(third!);
    await says(page, "Completed after");
    await node(second).click();
    await says(page, "it broke");
  });

  test("runs enter and leave a filtered list, whose link holds the filter", async () => {
    const page = await open(weir, "runs");
    await page.getByText("no runs yet").waitFor();
    await page.getByRole("button", { name: "Awaiting signal" }).click();
    await page.getByLabel("Labels").fill('team="data science"');
    await page.keyboard.press("Enter");
    await page.reload();
    const dispatch = (team: string) =>
      weir.dispatch(workflow([signal("go")]), {}, { idempotencyKey: `for ${team}`, labels: { team } });
    await dispatch("sales");
    const run = await dispatch("data science");
    await page.getByText("for data science").waitFor();
    expect(await page.locator("tbody tr").count()).toBe(1);
    await weir.signal(run, "go");
    await page.getByText("No run here matches").waitFor();
  });

  test("a tab holds one stream, and none while it is hidden", async () => {
    const run = await weir.dispatch(workflow([signal("go")]));
    const page = await open(weir, "queues");
    const streams = new Set();
    page.on("request", (request) => request.url().includes("/Watch") && streams.add(request));
    page.on("requestfailed", (request) => streams.delete(request));
    page.on("requestfinished", (request) => streams.delete(request));
    const setHidden = (hidden: boolean) =>
      page.evaluate(`Object.defineProperty(document, "hidden", { value: ${hidden}, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"))`);
    await page.getByRole("link", { name: "Runs" }).click();
    await page.locator(`a[href$="${run.id}"]`).click();
    await says(page, "Waiting");
    await eventually(() => expect(streams.size).toBe(1));
    await setHidden(true);
    await eventually(() => expect(streams.size).toBe(0));
    await weir.signal(run, "go");
    await setHidden(false);
    await says(page, "Completed");
  });

  test("the shared limits fit a phone", async () => {
    const { admin } = stubs(weir.ports, "gRPC", weir.namespace);
    await admin.setLimit({ limit: { scope: { scope: { case: "group", value: "crm" } }, maxTasks: 1 } });
    const page = await open(weir, "queues", { viewport: { width: 390, height: 800 } });
    const box = await panel(page, "Shared limits").getByText("Runs waiting").boundingBox();
    expect(box!.x + box!.width).toBeLessThanOrEqual(390);
  });

  test("many children are summarised and paged", async () => {
    const run = await weir.dispatch(planner(100), { items: range(120) });
    await weir.until(run, RunStatus.WAITING_FOR_WORKFLOWS);
    const page = await open(weir, `runs/${run.id}`);
    await page.getByRole("link", { name: "108 started, 108 awaited" }).click();
    for (const rows of [50, 50, 20]) {
      await eventually(async () => expect(await page.locator("tbody tr").count()).toBe(rows));
      if (rows === 50) await page.getByRole("link", { name: "Older" }).click();
    }
  });

  test("a long history is paged", async () => {
    const run = await weir.dispatch(workflow([forEach()]), { items: range(150) });
    await Promise.all((await weir.leaseMany("item", 150)).map((leased) => weir.complete(leased)));
    const { sequence } = await weir.ended(run);
    const page = await open(weir, `runs/${run.id}`);
    const timeline = panel(page, "Timeline");
    await timeline.getByText("set each_results").waitFor();
    expect(await timeline.getByText("(input)").count()).toBe(0);
    await timeline.getByRole("link", { name: "Earlier" }).click();
    await timeline.getByText("(input)").waitFor();
    await timeline.getByText(`Events 1–200 of ${sequence}`).waitFor();
  });
});

describe("users' data", () => {
  test("markup stays text", async () => {
    const markup = (place: string) => `<em>${place}</em>`;
    const steps = [{ name: markup("step"), task: { handler: markup("handler") } }];
    const run = await weir.dispatch(
      workflow(steps, { name: markup("workflow") }),
      { [markup("field")]: markup("value") },
      { idempotencyKey: markup("key"), labels: { team: markup("label") } },
    );
    await weir.report(await weir.lease(markup("handler"), { workerId: markup("worker") }), {
      outcome: {
        case: "error",
        value: { message: markup("error"), stack: markup("stack"), permanent: true },
      },
    });
    for (const [path, places] of Object.entries({
      [`runs/${run.id}`]: ["workflow", "step", "handler", "field", "value", "key", "label", "error", "stack"],
      runs: ["workflow", "step", "key", "error"],
      queues: ["handler", "worker"],
    })) {
      const page = await open(weir, path);
      if (places.includes("stack")) await panel(page, "Timeline").getByText(markup("step")).click();
      for (const place of places) await page.getByText(markup(place)).first().waitFor();
      expect(await page.locator("em").count()).toBe(0);
    }
  });

  test("long integers are shown and sent exactly", async () => {
    const budget = { maxCostUnits: "9007199254740991" };
    const run = await weir.dispatch(
      workflow([task("bump"), gate("ask", "INPUT")], { budget }),
      `{"id":${LONG}}`,
    );
    await weir.work("bump", '{"id":9007199254740993}');
    const page = await open(weir, `runs/${run.id}`);
    await panel(page, "State").getByText("9007199254740993").waitFor();
    await panel(page, "Budget").getByText("9,007,199,254,740,991").waitFor();
    await panel(page, "Timeline").getByText("bump").click();
    expect(await page.locator("del").innerText()).toBe(`id: ${LONG}`);
    expect(await page.locator("ins").innerText()).toBe("id: 9007199254740993");
    await press(page, "Give input");
    await page.getByLabel("Data").fill("{oops");
    await confirm(page);
    await page.getByRole("dialog").getByRole("alert").waitFor();
    await page.getByLabel("Data").fill(`{"n": ${LONG}}`);
    await confirm(page);
    expect((await weir.ended(run)).stateJson).toContain(`"ask":{"n":${LONG}}`);
  });
});

test("asks for a token, and keeps it for the tab only", async () => {
  await weir.dispatch(workflow([signal("go")]), {}, { idempotencyKey: "guarded" });
  const guarded = await service.replica({ WEIR_AUTH: "on" });
  const command = ["token", "create", "viewer", "--namespaces", weir.namespace, "--roles", "read"];
  const creation = new WeirProcess(command, guarded.env);
  expect(await creation.exited).toBe(0);
  const secret = /^\S+$/m.exec(creation.output)![0];

  const page = await open(new Driver(guarded, "gRPC", weir.namespace), "runs");
  const signIn = async (token: string) => {
    await page.getByLabel("Token").fill(token);
    await page.keyboard.press("Enter");
  };
  await signIn("mistyped");
  await page.getByText("The last one was refused").waitFor();
  await signIn(secret);
  await page.getByText("guarded").click();
  await press(page, "Pause");
  await page.getByRole("alert").getByText("role").waitFor();
  expect(await page.evaluate("JSON.stringify(localStorage) + location.href")).not.toContain(secret);
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByLabel("Token").waitFor();
});
