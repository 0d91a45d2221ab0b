/** Hides the user and password of any MongoDB URI in the text, even if the password was not percent-encoded. */
export function redactCredentials(text: string): string {
  return text.replace(/(mongodb(?:\+srv)?:\/\/)[^\s"]{0,1000}@/gi, "$1***@");
}
