import { Weir } from "@weir/sdk";
import { SERVED, workChain } from "./workflows.js";

const weir = new Weir();
weir.worker({ workflows: SERVED, concurrency: 256 * Number(process.env.BENCH_LOAD ?? 1) });
weir.worker({ workflows: [workChain(1)], concurrency: 8192 });
console.log("ready");
