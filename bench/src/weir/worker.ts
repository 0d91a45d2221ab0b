import { Weir } from "@weir/sdk";
import { agent, SERVED, ticker, workChain } from "./workflows.js";

const weir = new Weir();
weir.worker({ workflows: SERVED, concurrency: 256 * Number(process.env.BENCH_LOAD ?? 1) });
weir.worker({ workflows: [workChain(1), agent, ticker], concurrency: 8192 });
console.log("ready");
