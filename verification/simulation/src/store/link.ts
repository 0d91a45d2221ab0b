import type * as s from "@weir/service/dist/store/store.js";

/** The way between one store and the tables, where all the delays and faults are. */
export interface Link {
  onRefusedWrite?: (refusal: s.StoreRefusal) => void;
  read<T>(query: () => T): Promise<T>;
  /** Each item is atomic, and the batch is not. With `unknown`, one item may fail alone, and get that result. */
  write<Item, Result>(
    items: readonly Item[],
    apply: (item: Item) => Result,
    unknown?: Result,
  ): Promise<Result[]>;
  notify(listener: s.NoticeListener, change: (listener: s.NoticeListener) => void): void;
  databaseMs(): number;
}
