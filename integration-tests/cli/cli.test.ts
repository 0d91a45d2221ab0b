import { execFile } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { beforeAll, expect, test } from "@jest/globals";
import { Weir } from "@weir/sdk";
import { Driver, eventually } from "../support/driver.js";
import {
  afterFile,
  ROOT,
  type Service,
  startService,
  temporaryFolder,
  WeirProcess,
} from "../support/index.js";

const MAIN = join(ROOT, "service/dist/cli/main.js");
const RELEASE = join(ROOT, "examples/workflows/release.yaml");
const folder = temporaryFolder();
let service: Service;

beforeAll(async () => void (service = await startService()));

function execute(program: string, args: string[], namespace: string) {
  const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith("WEIR_"));
  const env = {
    ...Object.fromEntries(inherited),
    WEIR_ADDRESS: service.grpcAddress,
    WEIR_NAMESPACE: namespace,
  };
  return new Promise<{ code: unknown; stdout: string; stderr: string }>((resolve) => {
    execFile(program, args, { cwd: ROOT, env }, (error, stdout, stderr) =>
      resolve({ code: error ? error.code : 0, stdout, stderr }),
    );
  });
}

const weir = (...args: string[]) => execute(process.execPath, [MAIN, ...args], "default");

function file(name: string, content: string | Buffer) {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

test("the examples in the manual", async () => {
  const manual = readFileSync(join(ROOT, "docs/cli.md"), "utf8");
  const examples = [...manual.matchAll(/```sh\n(.*?)```/gs)].map(([, code]) => code).join("");
  const script = `weir() { "$0" "$main" "$@"; }; main=$1\n${examples}`;
  const { code, stdout, stderr } = await execute("bash", ["-ec", script, process.execPath, MAIN], "manual");
  expect({ code, stderr }).toEqual({ code: 0, stderr: expect.not.stringContaining("error") });
  for (const expected of [
    /^Waiting at step "sign_off" for approval or rejection: Ship this build\?$/m,
    new RegExp(`^Version +1\\.10\\nHash +${stdout.slice(0, 64)}\\nKey +release:42$`, "m"),
    /^Budget +max_transitions +1 used of 10$/m,
    /gate_answered .*\n(.*\n)+Completed after 3 steps\./,
    /max_started_workflows is 2 and it needs 3(.*\n)+exit code 3\n/,
    /Paused at step "(fan_out|gather)"/,
    /survey .*2 of 3 runs.*\n├─ .* probe .*\n├─ .* probe .*\n└─ .* probe /,
    /survey +waiting_for_workflows +gather .* survey:1/,
    /Cancelled at step "gather": only a trial/,
    /^notes\.md +11 bytes\nAll green\.$/m,
    /^release +1\.10 +yes /m,
    /^queue gpu +0 +4 +0 +- +0\.5 /m,
    /kept for 30d\.\nDeleted/,
  ]) {
    expect(stdout).toMatch(expected);
  }
}, 180_000);

test("long integers stay exact, escape codes stay text, and a rejected run exits with 3", async () => {
  const text = "\u001b[2J\u009b31m";
  const steps = [{ gate: { kind: "input", prompt: text } }, { gate: { kind: "decision", prompt: text } }];
  const definition = file("gates.json", JSON.stringify({ name: text, steps }));
  const input = file("input.json", '\ufeff{"n": 12345678901234567890}');
  const dispatched = await weir("dispatch", definition, "--input", `@${input}`, "--json");
  const { id, workflow_name: name } = JSON.parse(dispatched.stdout);
  expect(name).toBe(text);
  const answered = await weir("input", id, "--data", JSON.stringify({ text }));
  expect(answered.stdout).toContain("\\u001b[2J\\u009b31m");
  expect((await weir("reject", id, "--step", "1")).code).toBe(0);

  const shown = await Promise.all(["status", "history", "export"].map((command) => weir(command, id)));
  expect(shown.map(({ code }) => code)).toEqual([3, 0, 0]);
  for (const { stdout } of [dispatched, ...shown]) {
    expect(stdout).toContain('"n":12345678901234567890');
    expect(stdout.replaceAll("\n", "")).not.toMatch(/\p{Control}/u);
  }
  expect(JSON.parse(shown[2]!.stdout)).toMatchObject({ id, state: { 0: { text } } });
});

test("a watch outlasts a restart, prints each event once, and exits with 4 on a cancellation", async () => {
  await weir("dispatch", RELEASE, "--key", "watched");
  const watcher = new WeirProcess(["watch", "--key", "watched", "--json", "--address", service.grpcAddress]);
  await eventually(() => expect(watcher.log).not.toEqual([]));
  await service.restart();
  await weir("cancel", "--key", "watched");
  expect(await watcher.exited).toBe(4);
  const events = watcher.log.slice(0, -1);
  expect(events.map(({ sequence }) => sequence)).toEqual(events.map((_, index) => String(index + 1)));
  expect(events.at(-1)).toHaveProperty("run_cancelled");
});

test("validate reads a file from Windows, and names one that is not UTF-8", async () => {
  const windows = `\ufeff${readFileSync(RELEASE, "utf8").replaceAll("\n", "\r\n")}`;
  const latin = file("latin.yaml", Buffer.from("name: café\n", "latin1"));
  const { code, stdout, stderr } = await weir("validate", RELEASE, latin, file("windows.yaml", windows));
  expect({ code, stderr }).toEqual({
    code: 2,
    stderr: `error: ${latin}: is not UTF-8 text; save it as UTF-8\n`,
  });
  expect(stdout).toMatch(/^([\da-f]{64} .*\n)\1$/);
});

test.each([
  [["status", "--key", "nobody"], 1, "nobody"],
  [["status"], 2, "name a run by its id, or with --key"],
  [["help", "limit", "sett"], 2, 'there is no command "weir limit sett"'],
  [["limit", "delete", "--queue", "gpu", "--value", "a"], 2, "is only for a group"],
  [["approve", "--key", "a", "--visit", ""], 2, "--visit must not be empty"],
  [["list", "--colour"], 2, "unknown option"],
  [["budget", "--key", "a", "max_cost=1"], 2, "max_cost: is not a field here"],
  [["register", file("bad.yaml", "name: a\nsteps:\n- task: {}")], 2, "bad.yaml:3: steps[0].task.handler: "],
])("refusal %# has its exit code and its cause", async (args, code, message) => {
  expect(await weir(...args)).toEqual({ code, stdout: "", stderr: expect.stringContaining(message) });
});

test("deleting a limit fails unless that very limit is there", async () => {
  const scope = ["--group", "mail", "--value", "acme"];
  await weir("limit", "set", ...scope, "max_tasks=1");
  expect(await weir("limit", "delete", "--group", "mail")).toEqual({
    code: 1,
    stdout: "",
    stderr: expect.stringContaining("there is no limit on group mail;"),
  });
  expect(await weir("limit", "delete", ...scope)).toMatchObject({ code: 0, stderr: "" });
  expect(await weir("limit", "delete", ...scope, "--json")).toMatchObject({ code: 1, stdout: "" });
});

test.each([[[]], [["status"]], [["limit"]], [["limit", "set"]], [["token", "create"]]])(
  "help %j is that command's own",
  async (path) => {
    const help = await weir("help", ...path);
    expect(help.stdout).toContain(["Usage: weir", ...path, "[options]"].join(" "));
    expect(help).toEqual({ ...(await weir(...path, "--help")), code: 0 });
  },
);

test.each([
  ["approval", "approval", ["approve"], "weir approve <run> --visit <id>"],
  [
    "decision",
    "approval or rejection",
    ["approve", "reject"],
    "weir approve <run> --visit <id>, or weir reject <run> --visit <id>",
  ],
  ["input", "input", ["input"], "weir input <run> --visit <id> --data '{...}'"],
])("a gate for %s says what it needs, and its command can be pasted", async (kind, needs, verbs, hint) => {
  const steps = [{ name: "it's $HOME", gate: { kind } }, { wait_for_signal: { name: "go" } }];
  await weir("dispatch", file("gate.json", JSON.stringify({ name: kind, steps })), "--key", kind);
  const label = `waiting_for_signal (needs ${needs})`;
  expect(await weir("list", "--workflow", kind)).toMatchObject({
    stdout: expect.stringContaining(label),
    stderr: `To give ${needs}: ${hint}\n`,
  });
  const { stdout } = await weir("status", "--key", kind);
  expect(stdout).toContain(label);
  const commands = [...stdout.matchAll(/ weir ((\w+) .*)/g)];
  expect(commands.map(([, , verb]) => verb)).toEqual(verbs);

  const pasted = `"$0" "$1" ${commands[0]![1]!.replace("...", "")}`;
  expect((await execute("bash", ["-c", pasted, process.execPath, MAIN], "default")).code).toBe(0);
  expect((await weir("status", "--key", kind)).stdout).toMatch(/^Status +waiting_for_signal\nStep /m);
});

test("an answer in a loop counts for the visit that status, list or watch showed, and for no other", async () => {
  const again = { branch: { cases: [{ when: "true", next_step: "ok" }] } };
  const loop = { name: "loop", steps: [{ name: "ok", gate: { kind: "approval" } }, again] };
  const run = ["--key", "loop"];
  await weir("dispatch", file("loop.json", JSON.stringify(loop)), ...run);
  const watcher = new WeirProcess(["watch", ...run, "--address", service.grpcAddress]);
  const visitsIn = (text: string) =>
    [...text.matchAll(/weir approve \w+ --visit (\w+)/g)].map(([, id]) => id!);
  const [first] = visitsIn((await weir("status", ...run)).stdout);
  await eventually(() => expect(visitsIn(watcher.output)).toEqual([first]));

  expect((await weir("approve", ...run, "--visit", first!)).code).toBe(0);
  for (const flags of [["--visit", first!], ["--step", "ok"], []]) {
    const refusal = { code: 1, stderr: expect.stringContaining("with --visit") };
    expect(await weir("approve", ...run, ...flags)).toMatchObject(refusal);
  }
  await eventually(() => expect(visitsIn(watcher.output)).toHaveLength(2));
  const second = visitsIn(watcher.output)[1]!;
  expect((await weir("list", "--workflow", "loop")).stdout).toContain(second);
  expect((await weir("approve", ...run, "--visit", second)).code).toBe(0);
  await weir("cancel", ...run);
  expect(await watcher.exited).toBe(4);
});

test("a failed compensation stands out, can be listed, and can be tried again", async () => {
  const driver = new Driver(service, "gRPC", "default");
  const steps = [{ name: "charge", task: { handler: "charge" }, compensation: { handler: "refund" } }];
  const run = ["--key", "owed"];
  await weir("dispatch", file("owed.json", JSON.stringify({ name: "owed", steps })), ...run);
  const charge = await driver.lease("charge");
  await weir("cancel", ...run);
  await driver.report(charge, { outcome: { case: "outputJson", value: "{}" }, costUnits: 6n });
  await driver.fail(await driver.lease("refund"));

  const label = "cancelled (1 COMPENSATION FAILED)";
  const { stdout } = await weir("status", ...run);
  expect(stdout).toContain(label);
  expect(stdout).toMatch(/^Not undone +charge\nTry again with +weir retry \w+$/m);
  expect((await weir("history", ...run)).stdout).toMatch(/task_completed +charge .*cost_units=6 +late=true/);
  await eventually(async () => {
    const listed = await weir("list", "--compensation-failed");
    expect(listed.stdout.trimEnd().split("\n").slice(1)).toEqual([expect.stringContaining(label)]);
    expect(listed.stderr).toContain("weir retry <run>");
  });
  expect((await weir("retry", ...run)).stdout).toContain("Undoing its steps");
  await driver.work("refund");
  expect((await weir("status", ...run)).stdout).toMatch(/^Status +cancelled$/m);
});

test.each([
  [
    ["name: a", "timeout: 30", "steps:", "- 7", "- task: {handler: h, queu: q}", "- gate: {kind: maybe}"],
    ["2: timeout", "4: steps[0]", "5: steps[1].task.queu", "6: steps[2].gate.kind"],
  ],
  [
    ["name: a", "steps:", "- task: {queue: q}", "- task: {handler: h}", "- task: {queue: r}"],
    ["3: steps[0].task.handler", "5: steps[2].task.handler"],
  ],
])("validate names every independent mistake of file %#", async (lines, places) => {
  const path = file("mistakes.yaml", lines.join("\n"));
  const { code, stderr } = await weir("validate", path);
  expect(code).toBe(2);
  expect(stderr.trimEnd().split("\n")).toEqual(
    places.map((place) => expect.stringContaining(`error: ${path}:${place}: `)),
  );
});

test("the command and the SDK say so when given the HTTP port", async () => {
  const address = `127.0.0.1:${service.httpPort}`;
  expect(await weir("list", "--address", address)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`${address} does not speak gRPC, so it may be Weir's HTTP port`),
  });
  const client = new Weir({ address, retryForMs: 0 });
  afterFile(() => client.close());
  await expect(client.list().next()).rejects.toThrow("is it Weir's HTTP port");
});

test("says so when nothing listens", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  await once(server.close(), "close");
  expect(await weir("list", "--address", address)).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`nothing listens at ${address}.`),
  });
});
