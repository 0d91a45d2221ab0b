// Times the page of a run with 10,000 children, which it dispatches in the namespace "timing".
/* global fetch, URL */
const { setTimeout: sleep } = require("node:timers/promises");
const { chromium } = require("playwright-core");
const which = require("which");

const CHILDREN = 10_000;
const LOADS = 9;
const PARTS = { status: "[role=status]", graph: ".graph a", timeline: "[aria-label=Timeline] summary" };

async function waitingParent(url) {
  const child = { name: "child", steps: [{ waitForSignal: { name: "go" } }] };
  const steps = [
    { startWorkflows: { itemsKey: "items", groupKey: "all", definition: child } },
    { waitForWorkflows: { groupKey: "all" } },
  ];
  const input = { items: [...Array(CHILDREN).keys()] };
  for (;;) {
    // Under one key, each further dispatch only reads the run.
    const response = await fetch(new URL("/weir.v1.WorkflowService/Dispatch", url), {
      method: "POST",
      headers: { "content-type": "application/json", "weir-namespace": "timing" },
      body: JSON.stringify({ definition: { name: "parent", steps }, input, idempotencyKey: "parent" }),
    });
    const { run, message } = await response.json();
    if (!run || run.endTime) throw new Error(message ?? "the parent has ended");
    if (run.status === "RUN_STATUS_WAITING_FOR_WORKFLOWS") return run.id;
    await sleep(500);
  }
}

/** The time since navigation began, once the first frame that has this element is painted. */
const paintedMs = (page, selector) =>
  page.evaluate(`new Promise(function look(resolve) {
    requestAnimationFrame(() => document.querySelector(${JSON.stringify(selector)})
      ? setTimeout(() => resolve(Math.round(performance.now())))
      : look(resolve));
  })`);

async function main(url = "http://127.0.0.1:7480") {
  const id = await waitingParent(url);
  const browser = await chromium.launch({
    executablePath: await which(process.env.WEIR_CHROMIUM ?? "chromium"),
  });
  const loads = [];
  while (loads.length < LOADS) {
    const page = await browser.newPage({ viewport: { width: 1440, height: 900 } });
    await page.goto(new URL(`/#/timing/runs/${id}`, url).href, { waitUntil: "commit" });
    loads.push(await Promise.all(Object.values(PARTS).map((selector) => paintedMs(page, selector))));
    await page.close();
  }
  await browser.close();
  for (const [at, part] of Object.keys(PARTS).entries()) {
    const ms = loads.map((load) => load[at]).sort((a, b) => a - b);
    console.log(`${part}: median ${ms[(LOADS - 1) / 2]} ms, slowest ${ms.at(-1)} ms`);
  }
}

void main(process.argv[2]);
