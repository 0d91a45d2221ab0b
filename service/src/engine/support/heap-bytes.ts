// Upper estimates of what V8 allocates on a 64-bit machine. Tests compare them with the real heap.

import { isTree, type Tree } from "./tree.js";

/** A string's header, and the view or join that it may be. */
const STRING_BYTES = 48;
const OBJECT_BYTES = 48;
/** A field or an item, with the spare room of a list that has grown. */
const SLOT_BYTES = 12;
const NUMBER_BYTES = 16;
/** A tree, its one node, and that node's two lists. */
const SMALL_TREE_BYTES = 500;
const SMALL_TREE_SIZE = 8;
const MOST_FIELDS = 32;
const LONGEST_FIELD_NAME = 24;

/** Weighing an object with more values than this again would cost more than remembering its weight. */
const WORTH_REMEMBERING = 64;

const remembered = new WeakMap<object, number>();
let valuesWeighed = 0;

/** Even a text of ASCII takes two bytes a character if it was cut from one that has other letters. */
export function textBytes(length: number): number {
  return STRING_BYTES + 2 * length;
}

/**
 * What plain data takes in memory, at most. The data must not change afterwards: the weights of large parts are
 * remembered, so that weighing a run after a step costs only as much as the step changed.
 */
export function heapBytes(value: unknown): number {
  valuesWeighed++;
  if (typeof value === "string") return value ? textBytes(value.length) : 0;
  if (typeof value === "number") return value === (value | 0) ? 0 : NUMBER_BYTES;
  if (typeof value !== "object" || value === null) return 0;
  if (Array.isArray(value) && value.length === 0) return OBJECT_BYTES;
  if (isTree(value) && value.size <= SMALL_TREE_SIZE) return smallTreeBytes(value);
  if (ArrayBuffer.isView(value)) return OBJECT_BYTES + value.byteLength;
  return remembered.get(value) ?? objectBytes(value);
}

/** A run has a dozen of these, so they are worth a shortcut. The empty ones are shared. */
function smallTreeBytes(tree: Tree<string | number, unknown>): number {
  if (tree.size === 0) return 0;
  let bytes = SMALL_TREE_BYTES;
  tree.forEachPair((key, value) => void (bytes += heapBytes(key) + heapBytes(value)));
  return bytes;
}

function objectBytes(object: object): number {
  const before = valuesWeighed;
  let bytes = OBJECT_BYTES;
  if (Array.isArray(object)) {
    for (const item of object) bytes += SLOT_BYTES + heapBytes(item);
  } else {
    let fields = 0;
    // "for in" is the quickest way through a plain object, but would visit the methods of a tree.
    const own = (object.constructor === Object ? object : { ...object }) as Record<string, unknown>;
    for (const key in own) {
      bytes += SLOT_BYTES + heapBytes(own[key]);
      // The names of fields are shared by all objects of a type. Keys that a user chose are not.
      if (++fields > MOST_FIELDS || key.length > LONGEST_FIELD_NAME)
        bytes += OBJECT_BYTES + textBytes(key.length);
    }
  }
  if (valuesWeighed - before > WORTH_REMEMBERING) remembered.set(object, bytes);
  return bytes;
}
