import { expect, test } from "@jest/globals";
import { WeirError } from "../errors.js";
import { Backoff } from "./backoff.js";

test("a call that gives up names the last cause that grpc-js knew", async () => {
  const backoff = new Backoff({ retryForMs: 1, renewsToken: false }, []);
  const fail = (cause: string) => backoff.after(new WeirError("unavailable", `Last error: ${cause}.`));
  const retry = async () => {
    await fail("unable to verify");
    for (;;) await fail("null");
  };
  await expect(retry()).rejects.toThrow("Last error: unable to verify. (retried for 1 ms)");
});
