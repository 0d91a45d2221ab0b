import { type ReactNode, useEffect, useRef, useState } from "react";
import { byId, byKey, findRun } from "./api/api.js";
import { changeToken, storedToken } from "./api/token.js";
import { go, usePlace } from "./place.js";
import { linkTo } from "./route.js";
import { Form } from "./ui/form.js";
import { messageOf } from "./ui/parts.js";

const PAGES = { runs: "Runs", queues: "Queues" };
const THEME_KEY = "weir-theme";
const LONGEST_ID_BYTES = 256;

export function TopBar(): ReactNode {
  const { namespace, page } = usePlace();
  return (
    <header className="top-bar">
      <a className="brand" href={linkTo({ namespace, page: "runs" })}>
        <img src="icon.svg" alt="" width={20} height={20} /> Weir
      </a>
      <nav aria-label="Pages">
        {Object.entries(PAGES).map(([name, title]) => (
          <a key={name} href={linkTo({ namespace, page: name })} aria-current={name === page && "page"}>
            {title}
          </a>
        ))}
      </nav>
      <Finder />
      <Form onSend={(field) => go(linkTo({ namespace: field("namespace").trim() || "default", page }))}>
        <label className="inline">
          Namespace <input key={namespace} name="namespace" defaultValue={namespace} size={12} />
        </label>
      </Form>
      <ThemePicker />
      {storedToken() && <button onClick={() => changeToken()}>Sign out</button>}
    </header>
  );
}

function Finder(): ReactNode {
  const { api, runLink } = usePlace();
  const input = useRef<HTMLInputElement>(null);
  useEffect(() => {
    const focusOnSlash = (event: KeyboardEvent): void => {
      if (event.key !== "/" || (event.target as Element).closest("input, textarea, select, dialog")) return;
      event.preventDefault();
      input.current?.select();
      input.current?.focus();
    };
    addEventListener("keydown", focusOnSlash);
    return () => removeEventListener("keydown", focusOnSlash);
  }, []);

  function complain(message: string): void {
    input.current?.setCustomValidity(message);
    input.current?.reportValidity();
    // Left invalid, the field would refuse to look again for a run that has been dispatched since.
    input.current?.addEventListener("keydown", () => input.current?.setCustomValidity(""), { once: true });
  }

  async function open(text: string): Promise<void> {
    const mayBeId = new Blob([text]).size <= LONGEST_ID_BYTES;
    const run = (mayBeId && (await findRun(api, byId(text)))) || (await findRun(api, byKey(text)));
    if (run) go(runLink(run.id));
    else complain("No run of this namespace has that id or key.");
  }

  return (
    <Form
      className="finder"
      onSend={(field) => void open(field("run").trim()).catch((error: unknown) => complain(messageOf(error)))}
    >
      <input
        ref={input}
        name="run"
        required
        aria-label="Run id or key"
        placeholder="Open a run by id or key"
      />
      <kbd aria-hidden>/</kbd>
    </Form>
  );
}

function ThemePicker(): ReactNode {
  const [theme, setTheme] = useState(() => localStorage.getItem(THEME_KEY) ?? "light dark");
  useEffect(() => {
    document.documentElement.style.colorScheme = theme;
    localStorage.setItem(THEME_KEY, theme);
  }, [theme]);
  return (
    <select aria-label="Theme" value={theme} onChange={({ target }) => setTheme(target.value)}>
      <option value="light dark">Auto</option>
      <option value="light">Light</option>
      <option value="dark">Dark</option>
    </select>
  );
}
