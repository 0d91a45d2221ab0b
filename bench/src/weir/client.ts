import { Weir } from "@weir/sdk";
import { serveJobs } from "../load.js";
import { sdkClient } from "./sdk.js";
import { grpcDispatch, runInOneCall } from "./stubs.js";
import { steps } from "./workflows.js";

const weir = new Weir();
const dispatch = grpcDispatch(process.env.WEIR_ADDRESS as string);

void weir
  .register(steps(3))
  .then(() => serveJobs({ ...sdkClient(weir), stubs: (...args) => runInOneCall(dispatch, ...args) }));
