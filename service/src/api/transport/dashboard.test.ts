import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "@jest/globals";
import { listenHttp } from "./http.js";

const folder = mkdtempSync(join(tmpdir(), "weir-test-"));
mkdirSync(join(folder, "built"));
writeFileSync(join(folder, "built/index.html"), "<title>Weir</title>");
writeFileSync(join(folder, "built/app.js"), "export {};");
writeFileSync(join(folder, "beside.txt"), "not for the web");
afterAll(() => rmSync(folder, { recursive: true }));

async function get(name: string, path: string, origin?: string) {
  const api = { routes: [], ready: () => true, drain() {}, async close() {} };
  const port = await listenHttp(api, { host: "127.0.0.1", port: 0, dashboardFolder: join(folder, name) });
  const own = `http://127.0.0.1:${port.port}`;
  const response = await fetch(own + path, { headers: { origin: origin ?? own } });
  const text = await response.text();
  await port.close(0);
  return { status: response.status, text, ...Object.fromEntries(response.headers) };
}

test.each([
  ["/", "text/html", "<title>Weir</title>"],
  ["/app.js?v=1", "text/javascript", "export {};"],
])("%s is served to its own origin, and may load from no other", async (path, type, text) => {
  expect(await get("built", path)).toMatchObject({
    status: 200,
    text,
    "content-type": expect.stringContaining(type),
    "content-security-policy": expect.stringContaining("default-src 'self';"),
  });
  expect((await get("built", path, "http://other.test")).status).toBe(403);
});

test.each(["/missing.js", "/..%2fbeside.txt", "/%"])("%s is not found", async (path) => {
  expect((await get("built", path)).status).toBe(404);
});

test("a dashboard that is not built says so", async () => {
  expect(await get("absent", "/")).toMatchObject({ status: 404, text: expect.stringContaining("not built") });
});
