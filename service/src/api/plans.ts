import { hash } from "node:crypto";
import { toBinary } from "@bufbuild/protobuf";
import { type Workflow, WorkflowSchema } from "@weir/sdk/proto";
import { LRUCache } from "lru-cache";
import { compile } from "../engine/compile.js";
import type { Plan } from "../engine/plan.js";
import { PLAN_CACHE_BYTES, planBytes } from "../runtime/definitions.js";
import { refuseUnknownFields, validate } from "./validate.js";

const PATH = "definition";

/** Callers send the same few definitions again and again, and checking one costs more than running it. */
export class Plans {
  private readonly checked = new LRUCache<string, Plan>({
    maxSize: PLAN_CACHE_BYTES,
    sizeCalculation: planBytes,
  });

  of(definition: Workflow): Plan {
    const key = hash("sha256", toBinary(WorkflowSchema, definition), "base64");
    let plan = this.checked.get(key);
    if (!plan) {
      refuseUnknownFields(WorkflowSchema, definition, PATH);
      validate(WorkflowSchema, definition, PATH);
      this.checked.set(key, (plan = compile(definition, PATH)));
    }
    return plan;
  }
}
