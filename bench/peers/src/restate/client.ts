import { Agent, request } from "node:http";
import { serveJobs } from "../../../dist/load.js";

const agent = new Agent({ keepAlive: true });
const { hostname, port } = new URL(process.env.RESTATE_URL as string);

function call<Answer>(method: "GET" | "POST", path: string, input?: unknown): Promise<Answer> {
  const headers = input === undefined ? {} : { "content-type": "application/json" };
  return new Promise((resolve, reject) => {
    request({ agent, hostname, port, method, path, headers }, (response) => {
      let text = "";
      response.setEncoding("utf8").on("error", reject);
      response.on("data", (chunk: string) => (text += chunk));
      response.on("end", () => {
        if (Number(response.statusCode) < 300) resolve(JSON.parse(text || "null") as Answer);
        else reject(new Error(`${path} answered ${response.statusCode}: ${text}`));
      });
    })
      .on("error", reject)
      .end(JSON.stringify(input));
  });
}

void serveJobs({
  steps: (key, size, n) => call("POST", `/steps/${key}/run`, { size, n }),
  work: (key, work) => call("POST", `/work/${key}/run`, work),
  children: (key, numbers) => call("POST", `/parent/${key}/run`, numbers),
  async redispatch(key, n) {
    const { status } = await call<{ status: string }>("POST", `/steps/${key}/run/send`, { size: 3, n });
    return status === "PreviouslyAccepted";
  },
  async park(key) {
    await call("POST", `/gate/${key}/run/send`);
    return {
      result: call<number>("GET", `/restate/workflow/gate/${key}/attach`),
      signal: (n) => call("POST", `/gate/${key}/go`, n),
    };
  },
});
