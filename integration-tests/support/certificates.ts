import { writeFileSync } from "node:fs";
import { isIP } from "node:net";
import { join } from "node:path";
import { generate } from "selfsigned";
import { temporaryFolder } from "./clean-up.js";

/** A certificate and its key, as PEM and as files. */
export type Certificate = Record<"cert" | "key" | "certFile" | "keyFile", string>;

/** Without an authority, the certificate is its own, and may sign others. */
export async function certify(
  name: string,
  authority?: Certificate,
  hosts = ["127.0.0.1", "localhost"],
): Promise<Certificate> {
  const altNames = hosts.map((host) =>
    isIP(host) ? { type: 7 as const, ip: host } : { type: 2 as const, value: host },
  );
  const { cert, private: key } = await generate([{ name: "commonName", value: name }], {
    keyType: "ec",
    algorithm: "sha256",
    ca: authority,
    extensions: [
      { name: "basicConstraints", cA: !authority },
      { name: "subjectAltName", altNames },
    ],
  });
  const folder = temporaryFolder();
  const [certFile, keyFile] = [join(folder, "cert.pem"), join(folder, "key.pem")];
  writeFileSync(certFile, cert);
  writeFileSync(keyFile, key);
  return { cert, key, certFile, keyFile };
}

/** The settings of a service that shows this certificate. */
export function showing({ certFile, keyFile }: Certificate) {
  return { WEIR_TLS_CERT: certFile, WEIR_TLS_KEY: keyFile };
}
