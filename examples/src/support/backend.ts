// Serves the page and starts runs. The answers do not pass through here: the page reads them from Weir.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { type Weir, WeirError } from "@weir/sdk";
import { HttpError, type Listening, readJson, sendJson, serve } from "./http.js";

const FOLDER = join(__dirname, "../../support");
const FILES = new Map([
  ["/", { name: "index.html", type: "text/html" }],
  ["/page.js", { name: "page.js", type: "text/javascript" }],
  ["/page.css", { name: "page.css", type: "text/css" }],
]);
const MAX_QUESTION_LENGTH = 2000;

async function startRun(weir: Weir, question: unknown): Promise<{ runId: string; token: string }> {
  if (typeof question !== "string" || question.trim() === "" || question.length > MAX_QUESTION_LENGTH)
    throw new HttpError(400, `a question is a text of 1 to ${MAX_QUESTION_LENGTH} characters`);
  const run = await weir.dispatch("support", { question }).catch((error: unknown) => {
    const isUnregistered = error instanceof WeirError && error.code === "not_found";
    throw isUnregistered ? new HttpError(503, "no agent has started yet") : error;
  });
  // One page plays both the customer and the colleague. A real shop would keep "answer" for its staff.
  const { token } = await run.createToken({ rights: ["stream", "status", "answer"] });
  return { runId: run.id, token };
}

export function serveBackend({ server, origin }: Listening, weir: Weir, weirOrigin: string): void {
  serve(server, async (request, response) => {
    // Weir allows the page under this name only.
    if (`http://${request.headers.host}` !== origin)
      return void response.writeHead(307, { location: origin }).end();
    if (request.method === "POST" && request.url === "/questions") {
      const { question } = await readJson(request);
      return sendJson(response, { weirOrigin, ...(await startRun(weir, question)) });
    }
    const file = request.method === "GET" ? FILES.get(request.url ?? "") : undefined;
    if (!file) throw new HttpError(404, "no such page");
    const body = await readFile(join(FOLDER, file.name));
    response.writeHead(200, {
      "content-type": `${file.type}; charset=utf-8`,
      "content-security-policy": `default-src 'self'; connect-src 'self' ${weirOrigin}`,
    });
    response.end(body);
  });
}
