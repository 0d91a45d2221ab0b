import { beforeAll, describe, expect, test } from "@jest/globals";
import { type RunRight, workflow } from "@weir/sdk";
import { AdminService, Role } from "@weir/sdk/proto";
import { collect, connect } from "../sdk/helpers.js";
import { byId, eventually } from "../support/driver.js";
import { type Service, startService, WeirProcess } from "../support/index.js";

const PAGE = "https://app.example.com";
const flow = workflow<{ secret: string }>("chat")
  .waitForSignal("go")
  .waitForApproval("send", { prompt: "Send it?" });

describe.each(["on", "off"])("with authentication %s", (auth) => {
  let service: Service;
  let admin: string;
  beforeAll(async () => {
    service = await startService({
      WEIR_AUTH: auth,
      WEIR_ALLOWED_ORIGINS: `http://localhost:3000, ${PAGE}/`,
    });
    const cli = new WeirProcess(
      ["token", "create", "root", "--namespaces", "*", "--roles", "admin"],
      service.env,
    );
    await cli.exited;
    admin = /weir_\S+/.exec(cli.output)![0];
  });

  async function minted(rights: RunRight[], { token = admin, lifetimeMs = 60_000 } = {}) {
    const weir = connect(service.grpcAddress, { token });
    const run = await weir.dispatch(
      flow,
      { secret: "hunter2" },
      { labels: { user: "hunter2" }, idempotencyKey: "hunter2" },
    );
    const made = await run.createToken({ rights, lifetimeMs });
    const page = connect(service.grpcAddress, { token: made.token, retryForMs: 0 });
    return { weir, run, page, token: made.token, seen: page.run(run.id) };
  }
  const denied = { code: "permission_denied" };

  test("a token does what its rights name, for its own run, and nothing else", async () => {
    const { weir, run, page, seen } = await minted(["signal"]);
    const other = await weir.dispatch(flow, { secret: "" });
    const refused = [
      () => seen.status(),
      () => collect(seen.stream()),
      () => collect(seen.history()),
      () => seen.approve(),
      () => seen.cancel(),
      () => seen.artifacts.read("a"),
      () => seen.createToken({ rights: ["state"] }),
      () => page.run(other.id).signal("go"),
      () => page.dispatch(flow, { secret: "" }),
    ];
    for (const call of refused) await expect(call()).rejects.toMatchObject(denied);
    await seen.signal("go");
    expect((await run.status()).wait?.type).toBe("gate");
  });

  test("no answer shows the state, the events, the labels or the key without the right to the state", async () => {
    const { run, seen } = await minted(["status", "signal", "answer"]);
    const shown = [
      await seen.signal("go", { secret: "hunter2" }),
      await seen.status(),
      await seen.approve(),
      ...(await collect(seen.watch())),
    ];
    expect(shown[1]).toMatchObject({ wait: { prompt: "Send it?" } });
    expect(shown.at(-1)).toMatchObject({ status: "completed" });
    expect(JSON.stringify(shown, (_key, value) => (typeof value === "bigint" ? 0 : value))).not.toContain(
      "hunter2",
    );
    const { token } = await run.createToken({ rights: ["state"] });
    expect((await connect(service.grpcAddress, { token }).run(run.id).status()).state).toMatchObject({
      secret: "hunter2",
    });
  });

  test("a token works on any replica, cannot be altered, and its stream ends when it expires", async () => {
    const there = await service.replica();
    const { run, token } = await minted(["stream"], { lifetimeMs: 4000 });
    const url = `${there.httpUrl}/v1/runs/${run.id}/stream?token=`;
    const [head, , signature] = token.split(".");
    const claims = Buffer.from(JSON.stringify({ runId: run.id, rights: [1], expiresAtMs: 9e15 })).toString(
      "base64url",
    );
    expect((await fetch(`${url}${head}.${claims}.${signature}`)).status).toBe(401);
    const open = await fetch(url + token);
    expect(open.status).toBe(200);
    await expect(open.text()).rejects.toThrow();
    expect((await fetch(url + token)).status).toBe(401);
  });

  test("a page of an allowed origin can use a run token, and no other", async () => {
    const { run, weir, token } = await minted(["status"]);
    const url = `${service.httpUrl}/weir.v1.WorkflowService/GetRun`;
    const get = (origin: string, secret: string) =>
      fetch(url, {
        method: "POST",
        headers: {
          origin,
          authorization: `Bearer ${secret}`,
          "content-type": "application/json",
          "weir-namespace": weir.namespace,
        },
        body: JSON.stringify({ runId: run.id }),
      });
    const preflight = await fetch(url, { method: "OPTIONS", headers: { origin: PAGE } });
    expect(preflight.headers.get("access-control-allow-headers")).toContain("Authorization");
    const allowed = await get(PAGE, token);
    expect([allowed.status, allowed.headers.get("access-control-allow-origin")]).toEqual([200, PAGE]);
    expect((await get(PAGE, admin)).status).toBe(401);
    expect(
      (await get("https://evil.example.com", token)).headers.get("access-control-allow-origin"),
    ).toBeNull();
    const sneaked = await fetch(`${url}?token=${token}`, {
      method: "POST",
      headers: { origin: PAGE, "content-type": "text/plain" },
      body: "{}",
    });
    expect(sneaked.status).toBe(401);
  });

  if (auth === "on") {
    test("revoking the token that made one revokes it, and no other kind of token is taken from a URL", async () => {
      const root = connect(service.grpcAddress, { token: admin });
      const maker = await root.call(AdminService.method.createToken, {
        name: "backend",
        namespaces: ["*"],
        roles: [Role.DISPATCH],
      });
      const { run, weir, seen } = await minted(["status"], { token: maker.secret });
      await seen.status();
      expect(
        (
          await fetch(
            `${service.httpUrl}/v1/runs/${run.id}/stream?token=${admin}&namespace=${weir.namespace}`,
          )
        ).status,
      ).toBe(401);
      await root.call(AdminService.method.revokeToken, { id: maker.token!.id });
      await eventually(() => expect(seen.status()).rejects.toMatchObject({ code: "unauthenticated" }));
    });

    test("a worker's token reaches an artifact only through a task", async () => {
      const { run, weir } = await minted(["status"]);
      await run.artifacts.write("a", "x");
      const { secret } = await weir.call(AdminService.method.createToken, {
        name: "worker",
        namespaces: ["*"],
        roles: [Role.WORK],
      });
      const { artifacts } = connect(service.grpcAddress, { token: secret, namespace: weir.namespace }).run(
        byId(run).run.value,
      );
      await expect(artifacts.read("a")).rejects.toMatchObject(denied);
      await expect(artifacts.write("a", "y")).rejects.toMatchObject(denied);
    });
  }
});
