/* global document, EventSource, fetch, setTimeout */

/** @typedef {{ weirOrigin: string, runId: string, token: string }} Run */

const POLL_MS = 500;

const element = (/** @type {string} */ id) => document.getElementById(id);

// Users and models wrote these texts, so they never go through innerHTML.
const show = (/** @type {string} */ id, /** @type {string} */ text) => (element(id).textContent = text);

/**
 * @param {string} url
 * @param {object} body
 * @param {Record<string, string>} headers
 * @returns {Promise<any>}
 */
async function post(url, body, headers = {}) {
  const response = await fetch(url, {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body: JSON.stringify(body),
  });
  const answer = await response.json();
  if (!response.ok) throw new Error((answer.error ?? answer).message);
  return answer;
}

/**
 * Calls Weir itself, with the token for this one run.
 * @param {Run} run
 * @param {string} method
 * @param {object} request
 * @returns {Promise<any>}
 */
function call({ weirOrigin, runId, token }, method, request = {}) {
  const url = `${weirOrigin}/weir.v1.WorkflowService/${method}`;
  return post(url, { runId, ...request }, { authorization: `Bearer ${token}` });
}

/**
 * Shows the run's text as it comes, and resolves with the status in which the run ended.
 * @param {Run} run
 * @returns {Promise<string>}
 */
function showReply({ weirOrigin, runId, token }) {
  const source = new EventSource(`${weirOrigin}/v1/runs/${runId}/stream?token=${encodeURIComponent(token)}`);
  source.addEventListener("message", ({ data }) => {
    const { part, chunk } = JSON.parse(data);
    const span = document.createElement("span");
    span.dataset.part = part;
    span.textContent = chunk;
    element("reply").append(span);
  });
  // The step that wrote this part did not finish, and its next try writes the text afresh.
  source.addEventListener("retract", ({ data }) => {
    for (const span of document.querySelectorAll(`[data-part="${JSON.parse(data).part}"]`)) span.remove();
  });
  return new Promise((resolve, reject) => {
    source.addEventListener("end", ({ data }) => {
      source.close();
      resolve(JSON.parse(data).status);
    });
    // After any other error, the browser reconnects and goes on where it was.
    source.addEventListener("error", () => {
      if (source.readyState === EventSource.CLOSED) reject(new Error("Weir has refused the stream."));
    });
  });
}

/**
 * @param {Run} run
 * @param {{ prompt?: string, visitId?: string }} wait
 * @returns {void}
 */
function showGate(run, { prompt = "", visitId } = {}) {
  element("gate").hidden = !visitId;
  if (element("prompt").textContent !== prompt) show("prompt", prompt);
  for (const id of ["approve", "reject"]) {
    element(id).onclick = () => {
      element("gate").hidden = true;
      // With the visit's id, the answer counts only for the prompt that was on the screen.
      const request = { answer: `GATE_ANSWER_${id.toUpperCase()}`, visitId, answerId: visitId };
      call(run, "AnswerGate", request).catch((error) => show("problem", error.message));
    };
  }
}

/**
 * @param {Run} run
 * @returns {Promise<string>} The status in which the run ended.
 */
async function follow(run) {
  const ending = showReply(run);
  for (;;) {
    const status = await Promise.race([ending, new Promise((resolve) => setTimeout(resolve, POLL_MS))]);
    if (status) return status;
    // The next poll makes up for one that fails.
    const answer = await call(run, "GetRun").catch(() => undefined);
    if (answer) showGate(run, answer.run.wait);
  }
}

element("ask").addEventListener("submit", async (event) => {
  event.preventDefault();
  const question = element("question").value;
  element("send").disabled = true;
  show("asked", question);
  show("reply", "");
  show("problem", "");
  show("status", "Working…");
  try {
    const status = await follow(await post("/questions", { question }));
    show("status", status === "completed" ? "Done." : `The run has ended: ${status}.`);
  } catch (error) {
    show("status", "");
    show("problem", error.message);
  }
  element("gate").hidden = true;
  element("send").disabled = false;
});
