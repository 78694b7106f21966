import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { signIn } from "../api.ts";
import { useAction } from "../load.ts";
import { Brand } from "../parts/icons.tsx";
import { Page, Problem } from "../parts/page.tsx";

export function SignInPage({ problem, onSignedIn }: { problem: unknown; onSignedIn: () => Promise<void> }): VNode {
  const [token, setToken] = useState("");
  const { busy, error, act } = useAction();
  const submit = (event: Event): void => {
    event.preventDefault();
    act(() => signIn({ token }).then(onSignedIn));
  };
  return (
    <main class="sign-in">
      <Brand />
      <form class="panel" onSubmit={submit}>
        <Page title="Sign in">
          <label for="token">Token</label>
          <input
            id="token"
            type="password"
            autocomplete="current-password"
            required
            autofocus
            value={token}
            onInput={(event) => setToken(event.currentTarget.value)}
          />
          <Problem error={error ?? problem} />
          <button class="primary" aria-disabled={busy}>
            Sign in
          </button>
        </Page>
      </form>
      <p class="muted">
        Or run <code>sallyport console</code> for a link.
      </p>
    </main>
  );
}
