import { exportJWK, generateKeyPair, type JWTPayload, SignJWT } from "jose";
import { mockServer } from "./secured.js";

/** How long past its expiry the service takes a JWT, to allow for clocks that differ. */
const TOLERANCE_SECONDS = 2;

/** Publishes a key on loopback. `env` makes a service trust it. */
export async function startIssuer() {
  const { privateKey, publicKey } = await generateKeyPair("ES256");
  const jwks = JSON.stringify({ keys: [await exportJWK(publicKey)] });
  const env = {
    WEIR_AUTH: "on",
    WEIR_JWKS_URL: await mockServer((_, response) => response.end(jwks)),
    WEIR_JWT_ISSUER: "issuer",
    WEIR_JWT_AUDIENCE: "weir",
  };
  /** An admin's JWT, which the service takes for these seconds and less than one more. */
  function sign(seconds: number, claims: JWTPayload = {}) {
    const exp = Math.ceil(Date.now() / 1000) + seconds - TOLERANCE_SECONDS;
    const access = { weir_namespaces: "*", weir_roles: "admin" };
    return new SignJWT({ iss: "issuer", aud: "weir", sub: "tester", exp, ...access, ...claims })
      .setProtectedHeader({ alg: "ES256" })
      .sign(privateKey);
  }
  return { env, sign };
}
