import { afterEach, beforeAll, expect } from "@jest/globals";
import { chromium, type Browser, type BrowserContextOptions, type Page } from "playwright-core";
import which from "which";
import type { Driver } from "../../integration-tests/support/driver.js";
import { afterFile } from "../../integration-tests/support/index.js";

let browser: Browser;
const problems: string[] = [];

beforeAll(async () => {
  browser = await chromium.launch({ executablePath: await which(process.env.WEIR_CHROMIUM ?? "chromium") });
  afterFile(() => browser.close());
});

afterEach(async () => {
  for (const context of browser.contexts()) await context.close();
  expect(problems.splice(0)).toEqual([]);
});

/** The test fails if the page throws, breaks its Content-Security-Policy or asks for anything outside these origins. */
export async function visit(url: string, origins: string[], options: BrowserContextOptions = {}) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 900 }, ...options });
  page.setDefaultTimeout(20_000);
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (line) => /Content.Security.Policy/i.test(line.text()) && problems.push(line.text()));
  page.on(
    "request",
    (request) => origins.includes(new URL(request.url()).origin) || problems.push(request.url()),
  );
  await page.goto(url);
  return page;
}

/** Opens a page of the dashboard, in the driver's namespace. */
export function open(weir: Driver, path: string, options: BrowserContextOptions = {}) {
  const { httpUrl } = weir.ports;
  return visit(`${httpUrl}/#/${weir.namespace}/${path}`, [httpUrl], options);
}

export const panel = (page: Page, name: string) => page.getByRole("region", { name, exact: true });

/** Waits until the sentence at the top of a run's page has this in it. */
export const says = (page: Page, text: string) => page.getByRole("status").getByText(text).first().waitFor();

export const press = (page: Page, name: string) =>
  page.getByRole("group", { name: "Actions" }).getByRole("button", { name, exact: true }).first().click();

/** Sends the dialog that is open. */
export const confirm = (page: Page) => page.getByRole("dialog").getByRole("button").last().click();
