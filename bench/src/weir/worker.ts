import { Weir } from "@weir/sdk";
import { SERVED } from "./workflows.js";

new Weir().worker({ workflows: SERVED });
console.log("ready");
