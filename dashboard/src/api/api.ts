import { type Client, Code, ConnectError, createClient, type Interceptor } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { AdminService, MonitorService, type Run, WorkflowService } from "@weir/sdk/proto";
import { noteRefusal, storedToken } from "./token.js";

export interface Api {
  workflows: Client<typeof WorkflowService>;
  monitor: Client<typeof MonitorService>;
  admin: Client<typeof AdminService>;
}

export interface RunRef {
  run: { case: "runId" | "idempotencyKey"; value: string };
}

export const byId = (value: string): RunRef => ({ run: { case: "runId", value } });
export const byKey = (value: string): RunRef => ({ run: { case: "idempotencyKey", value } });
export const codeOf = (error: unknown): Code => ConnectError.from(error).code;

export function apiFor(namespace: string): Api {
  const identify: Interceptor = (next) => async (request) => {
    const token = storedToken();
    // A header cannot hold every character. Escaped, a bad name gets the service's own explanation.
    request.header.set("weir-namespace", encodeURI(namespace));
    if (token) request.header.set("authorization", `Bearer ${token}`);
    try {
      return await next(request);
    } catch (error) {
      if (codeOf(error) === Code.Unauthenticated) noteRefusal(ConnectError.from(error).rawMessage);
      throw error;
    }
  };
  const transport = createConnectTransport({
    // Relative to the page, so that a proxy may serve both under a prefix.
    baseUrl: new URL(".", location.href).href,
    useBinaryFormat: true,
    interceptors: [identify],
  });
  return {
    workflows: createClient(WorkflowService, transport),
    monitor: createClient(MonitorService, transport),
    admin: createClient(AdminService, transport),
  };
}

export async function findRun(api: Api, ref: RunRef, signal?: AbortSignal): Promise<Run | undefined> {
  try {
    return (await api.workflows.getRun(ref, { signal })).run;
  } catch (error) {
    if (codeOf(error) === Code.NotFound) return undefined;
    throw error;
  }
}
