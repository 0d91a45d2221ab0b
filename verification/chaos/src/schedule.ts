import { byWeight, type Dice } from "./dice.js";
import { type Fault, FAULTS, OUTAGE } from "./faults.js";

/** Faults that happen at the same time. */
export type Round = Fault[];

/** Deals from shuffled decks that hold every kind of fault, so that even a short schedule is varied. */
export function planRounds(dice: Dice, faultCount: number, withOutage: boolean): Round[] {
  const faults: Fault[] = [];
  while (faults.length < faultCount) faults.push(...dice.shuffle(byWeight(FAULTS)));
  if (withOutage) faults.splice(dice.between(faultCount >> 2, faultCount >> 1), 0, OUTAGE);

  const rounds: Round[] = [];
  for (const fault of faults.slice(0, faultCount)) {
    const last = rounds.at(-1);
    const fits = fault.target && last?.every(({ target }) => target && target !== fault.target);
    if (last && fits && dice.between(0, 3) > 0) last.push(fault);
    else rounds.push([fault]);
  }
  return rounds;
}

export function durationMs(round: Round): number {
  return Math.max(...round.map(({ takesMs }) => takesMs));
}
