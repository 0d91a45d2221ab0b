import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { beforeAll, expect, test } from "@jest/globals";
import type { Page } from "playwright-core";
import { eventually } from "../../integration-tests/support/driver.js";
import { afterFile, mongodbUri, ROOT } from "../../integration-tests/support/index.js";
import { says, visit } from "./browser.js";

const BEFORE_THE_GATE =
  "Thank you for writing. Let me look up order A-1001.\n" +
  "I have found it, and I am sorry that it let you down. I will ask a colleague to approve a refund of $40.\n";

/** Starts one of the example's programs. Gives a way to wait for what it prints: the last match's first group. */
function launch(name: string, args: string[], env: Record<string, string> = {}) {
  const child = spawn(process.execPath, [join(ROOT, "examples/dist/support", name), ...args], {
    env,
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  afterFile(() => child.kill() && exited);
  let output = "";
  child.stdout.on("data", (text) => (output += text));
  return async (pattern: RegExp) => {
    await eventually(() => expect(output).toMatch(pattern));
    return [...output.matchAll(new RegExp(pattern, "g"))].at(-1)![1]!;
  };
}

async function startExample(...args: string[]) {
  const printed = launch("main.js", ["--mongodb-uri", mongodbUri, ...args]);
  const origins = [await printed(/Page: (\S+)\/\n/), await printed(/Dashboard: (\S+)\/\n/)];
  return { printed, open: () => visit(origins[0]!, origins) };
}

async function ask(page: Page, question: string) {
  await page.getByLabel("Your question").fill(question);
  await page.getByRole("button", { name: "Ask" }).click();
}

const replyOf = (page: Page) => page.getByRole("log").textContent();

let example: Awaited<ReturnType<typeof startExample>>;
beforeAll(async () => void (example = await startExample()));

test("the text appears once though the worker is killed mid-reply, and the refund can be approved", async () => {
  const page = await example.open();
  const pid = Number(await example.printed(/kill -9 (\d+)/));
  await ask(page, "Order A-1001 arrived broken. Can I have a refund?");
  await page.getByRole("log").getByText("found").waitFor();
  process.kill(pid, "SIGKILL");
  // The unfinished sentence is taken back, and then written again.
  await page.getByRole("log").getByText("found").waitFor({ state: "detached" });
  await page.getByText('refund({"order_id":"A-1001","amount":40})').waitFor();
  expect(await replyOf(page)).toBe(BEFORE_THE_GATE);

  await page.getByRole("button", { name: "Approve" }).click();
  await says(page, "Done.");
  expect(await replyOf(page)).toBe(
    `${BEFORE_THE_GATE}Your refund of $40 is on its way, and should reach you within five days.`,
  );
});

test("a refund can be rejected, and a user's markup stays text", async () => {
  const page = await example.open();
  await ask(page, "<b>Refund</b> A-1001");
  await page.getByRole("button", { name: "Reject" }).click();
  await says(page, "Done.");
  expect(await replyOf(page)).toBe(`${BEFORE_THE_GATE}I am sorry, but the refund was not approved.`);
  expect(await page.getByRole("blockquote").textContent()).toBe("<b>Refund</b> A-1001");
});

test("without its agent, it says so, and works with one that is started as it says", async () => {
  const { open, printed } = await startExample("--no-agent");
  const page = await open();
  await ask(page, "Where is order A-2002?");
  await page.getByRole("alert").getByText("no agent has started yet").waitFor();
  const settings = (await printed(/Start an agent with: (.*)/)).split(" ").map((pair) => pair.split("="));
  await launch("agent.js", [], Object.fromEntries(settings))(/(working)/);
  await ask(page, "Where is order A-2002?");
  await says(page, "Done.");
  expect(await replyOf(page)).toContain("I cannot find order A-2002");
});
