import type { StoredEvent } from "../../engine/entity.js";
import type { State } from "../../engine/json/state.js";
import { membersOf } from "../../engine/json/text.js";

// A handler often returns a list or a text whole, a little longer each time. Stored as it is, that would grow with the
// square of the turns. So a commit holds only what follows the part that the run's state had before the commit.

/** Sharing less would save too little to pay for reading the state when the event is shown. */
const LEAST_SHARED = 1024;

/** Text, or the first characters of the JSON under a key of the state. */
type Piece = string | readonly [key: string, length: number];

/** An event whose object is empty, and is made of these pieces. */
type Shortened = StoredEvent & { readonly pieces?: readonly Piece[] };

/** Compares by halves, since V8 compares two strings far quicker than a loop can. */
export function sharedLength(a: string, b: string): number {
  let shared = 0;
  for (let doubtful = Math.min(a.length, b.length); doubtful > 0;) {
    const half = Math.ceil(doubtful / 2);
    if (a.slice(shared, shared + half) === b.slice(shared, shared + half)) {
      shared += half;
      doubtful -= half;
    } else doubtful = half - 1;
  }
  return shared;
}

function piecesOf(object: string, state: State): Piece[] | undefined {
  const pieces: Piece[] = [];
  let text = "{";
  for (const [index, [key, json]] of membersOf(object).entries()) {
    text += `${index > 0 ? "," : ""}${JSON.stringify(key)}:`;
    const shared = sharedLength(json, state.get(key) ?? "");
    if (shared < LEAST_SHARED) text += json;
    else {
      pieces.push(text, [key, shared]);
      text = json.slice(shared);
    }
  }
  return pieces.length > 0 ? [...pieces, `${text}}`] : undefined;
}

function objectIn(event: StoredEvent): string | undefined {
  return event.type === "taskCompleted"
    ? event.output
    : event.type === "stepCompleted"
      ? event.merged
      : undefined;
}

function withObject(event: Shortened, object: string, pieces?: readonly Piece[]): Shortened {
  return { ...event, [event.type === "taskCompleted" ? "output" : "merged"]: object, pieces };
}

export function shorten(event: StoredEvent, before: State): StoredEvent {
  const object = objectIn(event) ?? "";
  const pieces = object.length > LEAST_SHARED && piecesOf(object, before);
  return pieces ? withObject(event, "", pieces) : event;
}

export function isShortened({ pieces }: Shortened): boolean {
  return pieces !== undefined;
}

export function lengthen(event: Shortened, before: State): StoredEvent {
  if (!event.pieces) return event;
  const texts = event.pieces.map((piece) => {
    if (typeof piece === "string") return piece;
    const [key, length] = piece;
    const json = before.get(key) ?? "";
    if (json.length < length) throw new Error("an event builds on a value that the state lacks");
    return json.slice(0, length);
  });
  return withObject(event, texts.join(""));
}

/** The length of what an event may merge into the state. */
export function objectLength(event: StoredEvent): number {
  return objectIn(event)?.length ?? 0;
}
