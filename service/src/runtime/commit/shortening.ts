import type { StoredEvent } from "../../engine/entity.js";
import type { State } from "../../engine/json/state.js";
import { membersOf } from "../../engine/json/text.js";

// A handler often returns a list or a text whole, a little longer each time, and perhaps without its oldest items.
// Stored as it is, that would grow with the square of the steps. So a commit refers to the stretches that the run's state
// had under the same key before the commit.

/** Sharing less would save too little to pay for reading the state when the event is shown. */
const LEAST_SHARED = 1024;

/** Where a stretch ends, this much of what follows is looked for elsewhere in the earlier value. */
const PROBE_LENGTH = 128;
const MOST_STRETCHES = 4;

/** Text, or a stretch of the JSON under a key of the state. */
type Piece = string | readonly [key: string, from: number, to: number];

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

function* piecesOfValue(key: string, json: string, earlier: string): Generator<Piece> {
  let rest = json;
  for (
    let from = 0, tries = 0;
    from !== -1 && earlier.length >= LEAST_SHARED && tries < MOST_STRETCHES;
    tries++
  ) {
    const shared = sharedLength(rest, earlier.slice(from));
    yield shared < LEAST_SHARED ? rest.slice(0, shared) : [key, from, from + shared];
    rest = rest.slice(shared);
    from = rest.length < LEAST_SHARED ? -1 : earlier.indexOf(rest.slice(0, PROBE_LENGTH));
  }
  yield rest;
}

function piecesOf(object: string, state: State): Piece[] | undefined {
  const pieces: Piece[] = [];
  let text = "{";
  for (const [index, [key, json]] of membersOf(object).entries()) {
    text += `${index > 0 ? "," : ""}${JSON.stringify(key)}:`;
    for (const piece of piecesOfValue(key, json, state.get(key) ?? "")) {
      if (typeof piece !== "string") pieces.push(text, piece);
      text = typeof piece === "string" ? text + piece : "";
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
    const [key, from, to] = piece;
    const json = before.get(key) ?? "";
    if (json.length < to) throw new Error("an event builds on a value that the state lacks");
    return json.slice(from, to);
  });
  return withObject(event, texts.join(""));
}

/** The length of what an event may merge into the state. */
export function objectLength(event: StoredEvent): number {
  return objectIn(event)?.length ?? 0;
}
