import { Weir } from "@weir/sdk";
import { SERVED, workChain } from "./workflows.js";

const weir = new Weir();
weir.worker({ workflows: SERVED });
weir.worker({ workflows: [workChain(1)], concurrency: 8192 });
console.log("ready");
