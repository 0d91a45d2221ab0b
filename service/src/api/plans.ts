import { hash } from "node:crypto";
import { toBinary } from "@bufbuild/protobuf";
import { type Workflow, WorkflowSchema } from "@weir/sdk/proto";
import { LRUCache } from "lru-cache";
import { compile } from "../engine/compile.js";
import type { Plan } from "../engine/model/plan.js";
import type { PlanCache } from "../runtime/replica.js";
import { refuseUnknownFields, validate } from "./validate.js";

const PATH = "definition";

/** Refuses whatever is wrong with a caller's definition. */
export function checkDefinition(definition: Workflow): Plan {
  refuseUnknownFields(WorkflowSchema, definition, PATH);
  validate(WorkflowSchema, definition, PATH);
  return compile(definition, PATH);
}

export interface Checked {
  readonly plan: Plan;
  /** What to count for the call that sent it. That includes the plan only if this call had it compiled. */
  readonly bytes: number;
}

/** Callers send the same few definitions again and again, and checking one costs more than running it. */
export class Plans {
  /** The hash of each definition that was checked, by the digest of its bytes. */
  private readonly hashes = new LRUCache<string, string>({ max: 10_000 });

  constructor(private readonly cache: PlanCache) {}

  check(definition: Workflow): Checked {
    const digest = hash("sha256", toBinary(WorkflowSchema, definition), "base64");
    const known = this.cache.plan(this.hashes.get(digest) ?? "");
    if (known) return { plan: known, bytes: known.canonicalJson.length };
    const compiled = checkDefinition(definition);
    this.hashes.set(digest, compiled.hash);
    const plan = this.cache.plan(compiled.hash) ?? this.cache.addPlan(compiled);
    return { plan, bytes: plan.heapBytes };
  }
}
