import BTree from "sorted-btree";

/** A sorted map whose `with` and `without` leave the original alone, in logarithmic time. */
export type Tree<K, V> = BTree<K, V>;

// Several times as fast as the library's default, which allows keys of mixed types.
function compare<K extends string | number>(a: K, b: K): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

export function treeOf<K extends string | number, V>(entries?: [K, V][]): Tree<K, V> {
  return new BTree<K, V>(entries, compare);
}

export function isTree(value: unknown): value is Tree<string | number, unknown> {
  return value instanceof BTree;
}

export function firstOf<K, V>(tree: Tree<K, V>): V | undefined {
  const key = tree.minKey();
  return key === undefined ? undefined : tree.get(key);
}
