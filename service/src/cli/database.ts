import { ConnectionString } from "mongodb-connection-string-url";

export function chooseDatabase(mongodbUri: string, setting: string | undefined): string {
  const named = databaseIn(mongodbUri);
  return setting ?? (named || "weir");
}

function databaseIn(uri: string): string {
  try {
    return decodeURIComponent(new ConnectionString(uri).pathname.slice(1));
  } catch {
    // The parser's message may quote the URI, password and all.
    throw new Error(
      "WEIR_MONGODB_URI (--mongodb-uri) is not a valid MongoDB URI. " +
        "Any of : / ? # [ ] @ % in the user name or password must be percent-encoded.",
    );
  }
}
