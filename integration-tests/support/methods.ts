import type { DescMethod, DescService } from "@bufbuild/protobuf";
import * as proto from "@weir/sdk/proto";

export const METHODS = (Object.values(proto) as Partial<DescService>[]).flatMap((exported) =>
  exported.kind === "service" ? exported.methods! : [],
);

/** Only the gRPC port serves these. */
export const takesStream = ({ methodKind }: DescMethod) => /^(bidi|client)_/.test(methodKind);
