import { configureTextEncoding, getTextEncoding } from "@bufbuild/protobuf/wire";

/** From this length on, a Buffer writes a text several times as fast as the TextEncoder that protobuf uses. */
const LONG_TEXT = 256;

export function speedUpTextEncoding(): void {
  const standard = getTextEncoding();
  configureTextEncoding({
    ...standard,
    encodeUtf8Into: (text, into) =>
      text.length < LONG_TEXT
        ? standard.encodeUtf8Into(text, into)
        : { written: Buffer.from(into.buffer, into.byteOffset, into.length).write(text) },
  });
}
