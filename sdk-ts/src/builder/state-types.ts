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

/** What a wait adds to the state: `Keyed` under its result key if it has one, else `Merged`. */
export type Stored<Key extends string, Keyed, Merged = Keyed> = [Key] extends [never]
  ? Merged
  : Record<Key, Keyed>;

/** The same for a wait for several members: under a result key, each has its own entry. */
export type StoredEach<Key extends string, Member> = Stored<Key, Record<string, Member>, Member>;

/** Inferred from a step's `when` and `onTimeout`. It keeps `undefined` only if the step has neither. */
export type Skip = string | undefined;

/** The state after a step, which adds nothing if it is skipped or times out. */
export type After<State, Added, Skipped extends Skip> = Merge<
  State,
  undefined extends Skipped ? Added : Partial<Added>
>;

type OutputOf<Use> = Use extends { handler: infer Inner }
  ? OutputOf<Inner>
  : Use extends { run: (...args: never[]) => infer Out }
    ? Returned<Awaited<Out>>
    : object;

/** The outputs of a list of tasks, merged in its order. */
export type Outputs<Uses, Earlier = object> = Uses extends readonly [infer First, ...infer Rest]
  ? Outputs<Rest, Merge<Earlier, OutputOf<First>>>
  : Earlier;

/** The keys of the state that hold a `Value`. A key of unknown type may hold anything. */
export type KeyOf<State, Value> = string &
  keyof { [K in keyof State as unknown extends State[K] ? K : State[K] extends Value ? K : never]: K };

export type ListKey<State> = KeyOf<State, readonly unknown[]>;

export type ItemOf<State, Key> = Key extends keyof State
  ? State[Key] extends readonly (infer Item)[]
    ? Item
    : unknown
  : never;

/** The input of a workflow with a schema: a dispatch takes `Given`, and its run begins with `Checked`. No value has the key. */
export type SchemaInput<Given, Checked> = Given & { readonly "~checked"?: Checked };

/** The input of a child. The service starts it, and knows no schema, so it must need no defaults or conversions. */
export type AsItIs<Input> = SchemaInput<Input, Input>;
