import * as pb from "@weir/sdk/proto";

export interface Gate {
  needs: string;
  /** Each answer's command, and the flags that it cannot do without. */
  answers: string[][];
}

const APPROVAL: Gate = { needs: "approval", answers: [["approve"]] };
const GATES: Partial<Record<pb.GateKind, Gate>> = {
  [pb.GateKind.DECISION]: { needs: "approval or rejection", answers: [["approve"], ["reject"]] },
  [pb.GateKind.INPUT]: { needs: "input", answers: [["input", "--data", "'{...}'"]] },
};

/** The gate that a run is waiting at, if any. Its status does not tell a gate from a wait for a signal. */
export function gateOf({ status, wait }: pb.Run): Gate | undefined {
  if (status !== pb.RunStatus.WAITING_FOR_SIGNAL || wait?.type !== pb.WaitType.GATE) return undefined;
  return GATES[wait.gateKind] ?? APPROVAL;
}

export function commandsFor({ answers }: Gate, run: string): string[] {
  return answers.map(([command, ...flags]) => ["weir", command, run, ...flags].join(" "));
}

/** Made to be pasted. With --visit, a late or second answer cannot reach a gate that nobody has seen. */
export function answerCommands(run: pb.Run): string[] {
  const gate = gateOf(run);
  return gate ? commandsFor(gate, `${run.id} --visit ${run.wait?.visitId ?? ""}`) : [];
}
