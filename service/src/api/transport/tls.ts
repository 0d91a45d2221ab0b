import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { createSecureContext } from "node:tls";

/** All PEM. With `clientCa`, a caller must show a certificate that it signed. */
export interface Tls {
  readonly cert: Buffer;
  readonly key: Buffer;
  readonly clientCa: Buffer | undefined;
}

export interface TlsFiles {
  readonly tlsCert: string | undefined;
  readonly tlsKey: string | undefined;
  readonly tlsClientCa: string | undefined;
}

function using<T>(variables: string, use: () => T): T {
  try {
    return use();
  } catch (cause) {
    // The message of a file's error quotes its path, and a key may have been given in place of one.
    const { syscall, code, message } = cause as NodeJS.ErrnoException;
    const reason = syscall ? `the file cannot be read (${String(code)})` : message;
    throw new Error(`${variables} cannot be used: ${reason}`, { cause });
  }
}

export function readTls({ tlsCert, tlsKey, tlsClientCa }: TlsFiles): Tls | undefined {
  if (!tlsCert || !tlsKey) return undefined;
  const cert = using("WEIR_TLS_CERT", () => readFileSync(tlsCert));
  const key = using("WEIR_TLS_KEY", () => readFileSync(tlsKey));
  using("WEIR_TLS_CERT and WEIR_TLS_KEY", () => createSecureContext({ cert, key }));
  if (!tlsClientCa) return { cert, key, clientCa: undefined };
  const clientCa = using("WEIR_TLS_CLIENT_CA", () => readFileSync(tlsClientCa));
  // TLS itself would take a file without certificates, and then refuse every caller.
  using("WEIR_TLS_CLIENT_CA", () => new X509Certificate(clientCa));
  return { cert, key, clientCa };
}
