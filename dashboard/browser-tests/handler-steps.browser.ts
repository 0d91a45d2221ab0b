import { beforeAll, expect, test } from "@jest/globals";
import { handler, type Task, workflow } from "@weir/sdk";
import { connect, QUIET, serve } from "../../integration-tests/sdk/helpers.js";
import { Driver, eventually } from "../../integration-tests/support/driver.js";
import { type Service, startService } from "../../integration-tests/support/index.js";
import { confirm, open, panel, press, says } from "./browser.js";

let service: Service;
beforeAll(async () => void (service = await startService()));

const pageOf = ({ namespace }: { namespace: string }, { id }: { id: string }) =>
  open(new Driver(service, "gRPC", namespace), `runs/${id}`);

test("shows a handler's steps with their costs, takes its wait for no failure, and answers its gate", async () => {
  const { weir, flow } = serve(service.grpcAddress, async (_state, task) => {
    await task.step("model", (step) => (step.reportCost(1200), "the model's words"), { costUnits: 2000 });
    await task.step("search", () => Promise.reject(new Error("index is down"))).catch(() => {});
    await task.artifacts.write("draft", "x".repeat(1500));
    const { approved } = await task.ask("refund", { prompt: "Pay <b>40</b>?" });
    await task.step("pay", () => {}, { costUnits: 3 });
    return { approved };
  });
  const run = await weir.dispatch(flow, {}, { budget: { maxArtifactBytes: 4000 } });
  const page = await pageOf(weir, run);
  await says(page, 'of "refund"');
  const timeline = panel(page, "Timeline");
  await timeline.getByText("3 steps, cost 1,200").click();
  await timeline.getByRole("img", { name: "suspended" }).waitFor();
  await timeline.getByText("index is down").waitFor();
  await timeline.getByText("model", { exact: true }).click();
  await timeline.getByText("the model's words").waitFor();
  expect(await timeline.innerText()).not.toContain("failed attempt");
  expect(await panel(page, "Budget").innerText()).toMatch(/Artifact bytes\s+1,500\D+4,000/);

  await press(page, "Approve");
  expect(await page.getByRole("dialog").innerText()).toMatch(/refund\s+Pay <b>40<\/b>\?/);
  await confirm(page);
  expect(await run.result()).toEqual({ approved: true });
  const lines = timeline.getByRole("group", { name: "Steps inside the handler" }).locator(".one-line");
  await eventually(async () =>
    expect((await lines.allInnerTexts()).map((line) => line.trim())).toEqual([
      "model cost 1,200",
      "search",
      "ask:refund Pay <b>40</b>?",
      "pay cost 3",
    ]),
  );
});

test("counts the tasks of a for-each that are suspended", async () => {
  const review = handler("review", async (_state: object, task: Task<number>) => {
    if (task.item > 1) await task.waitForSignal(`go ${task.item}`);
  });
  const flow = workflow<{ items: number[] }>("reviews").forEach("items", review);
  const weir = connect(service.grpcAddress);
  weir.worker({ workflows: [flow], ...QUIET });
  const page = await pageOf(weir, await weir.dispatch(flow, { items: [1, 2, 3] }));
  await page.getByText("1 of 3 tasks done, 2 suspended").waitFor();
  expect(await panel(page, "Budget").innerText()).not.toContain("Artifact bytes");
});
