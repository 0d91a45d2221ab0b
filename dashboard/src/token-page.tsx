import type { ReactNode } from "react";
import { changeToken, storedToken } from "./api/token.js";
import { useTitle } from "./place.js";
import { Form } from "./ui/form.js";

export function TokenPage({ refusal }: { refusal: string }): ReactNode {
  useTitle("Sign in");
  return (
    <Form className="panel stack sign-in" onSend={(field) => changeToken(field("token").trim())}>
      <h1>This service needs a token</h1>
      {storedToken() && (
        <p role="alert" className="problem">
          The last one was refused: {refusal}
        </p>
      )}
      <label>
        Token
        <input name="token" type="password" required autoFocus autoComplete="off" pattern="\s*[!-~]+\s*" />
      </label>
      <p className="muted">
        Make one with <code>weir token create</code>. It is kept in this tab only, until you close it.
      </p>
      <button className="primary">Sign in</button>
    </Form>
  );
}
