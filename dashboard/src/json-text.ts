/**
 * The members of a JSON object or array, each still as text, or undefined for any other value. Nothing is
 * turned into a number or a property, so digits, key order and keys such as "__proto__" survive.
 */
export function membersOf(json: string): [key: string, json: string][] | undefined {
  if (json[0] !== "{" && json[0] !== "[") return undefined;
  const members: [string, string][] = [];
  let key: string | undefined;
  for (let at = 1, start = 1, depth = 0; at < json.length; at++) {
    const character = json[at];
    if (character === '"') {
      for (at++; at < json.length && json[at] !== '"'; at++) if (json[at] === "\\") at++;
    } else if (character === "{" || character === "[") {
      depth++;
    } else if (depth > 0) {
      if (character === "}" || character === "]") depth--;
    } else if (character === ":") {
      key = JSON.parse(json.slice(start, at)) as string;
      start = at + 1;
    } else if (character === "," || character === "}" || character === "]") {
      const value = json.slice(start, at).trim();
      if (value) members.push([key ?? String(members.length), value]);
      start = at + 1;
    }
  }
  return members;
}
