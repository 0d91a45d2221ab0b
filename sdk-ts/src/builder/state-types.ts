type Flat<T> = { [K in keyof T]: T[K] } & {};

type MaybeAbsent<T> = { [K in keyof T]-?: undefined extends T[K] ? K : never }[keyof T];

type Overwrite<State, Added, Kept extends keyof State & keyof Added> = Flat<
  Omit<State, keyof Added> &
    Omit<Added, Kept | "_next_step"> & {
      [K in keyof Pick<State, Kept>]: State[K] | Exclude<Added[K], undefined>;
    }
>;

/** The state after `Added` was merged into it. A key that `Added` may lack can keep its old value. */
export type Merge<State, Added> = Overwrite<State, Added, MaybeAbsent<Added> & keyof State & keyof Added>;

/** What a handler's return value merges, given that it may return nothing. */
export type Returned<Out> = [Exclude<Out, void>] extends [never]
  ? object
  : undefined extends Out
    ? Partial<Pick<Exclude<Out, void>, keyof Exclude<Out, void>>>
    : Out;

/** The state after a wait: `Keyed` under its result key if it has one, else `Merged`. */
export type AfterWait<State, Key extends string, Keyed, Merged> = Merge<
  State,
  [Key] extends [never] ? Merged : Record<Key, Keyed>
>;

/** The keys of the state that hold a `Value`. A key of unknown type may hold anything. */
export type KeyOf<State, Value> = string &
  keyof { [K in keyof State as unknown extends State[K] ? K : State[K] extends Value ? K : never]: K };

export type ListKey<State> = KeyOf<State, readonly unknown[]>;

export type ItemOf<State, Key> = Key extends keyof State
  ? State[Key] extends readonly (infer Item)[]
    ? Item
    : unknown
  : never;
