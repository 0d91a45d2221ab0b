/** A user's program, less its import. It is valid as JavaScript and as strict TypeScript. */
export const PROGRAM = `
const build = workflow("build").waitForSignal("go").step(handler("compile", () => ({ image: "app.img" })));

async function main() {
  const weir = new Weir();
  weir.worker({ workflows: [build] });
  const first = await weir.dispatch(build, {});
  const second = await weir.dispatch(workflow("deploy").waitForWorkflow({ runId: first.id }, { when: "1 < 2" }), {});
  console.log((await second.status()).status);
  await first.signal("go");
  console.log(JSON.stringify(await second.result()), WorkflowService.typeName);
  await weir.close();
}
void main();
`;

export const PRINTED = 'waiting_for_workflows\n{"image":"app.img"} weir.v1.WorkflowService\n';

export const IMPORTS = `
import { handler, Weir, workflow } from "@weir/sdk";
import { WorkflowService } from "@weir/sdk/proto";
`;

export const REQUIRES = `
const { handler, Weir, workflow } = require("@weir/sdk");
const { WorkflowService } = require("@weir/sdk/proto");
`;
