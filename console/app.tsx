/** Decides between the sign-in form and the console. */
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { LINK_FRAGMENT } from "#protocol/console.ts";
import type { Me } from "#protocol/diagnostics.ts";
import { get, hasSignedIn, isUnauthorized, SIGNED_OUT, signIn, signOut } from "./api.ts";
import { SignInPage } from "./pages/sign-in.tsx";
import { Shell } from "./shell.tsx";

interface Standing {
  me?: Me;
  /** Why there is nobody. */
  problem?: unknown;
}

const ENDED = new Error("Your sign-in has ended. Sign in again.");

/** The secret leaves the address bar and the history before it is used. */
function takeLink(): string | undefined {
  if (!location.hash.startsWith(LINK_FRAGMENT)) return undefined;
  const secret = location.hash.slice(LINK_FRAGMENT.length);
  history.replaceState(null, "", "#/runs");
  return secret;
}

async function findStanding(link?: string): Promise<Standing> {
  const problem: unknown = link && (await signIn({ link }).catch((error: unknown) => error));
  if (!hasSignedIn()) return { problem };
  return get<Me>("/api/me").then(
    (me) => ({ me }),
    (error: unknown) => ({ problem: problem ?? (isUnauthorized(error) ? ENDED : error) }),
  );
}

export function App(): VNode | null {
  const [standing, setStanding] = useState<Standing>();
  const check = (): Promise<void> => findStanding(takeLink()).then(setStanding);
  useEffect(() => {
    void check();
    addEventListener("hashchange", () => void (location.hash.startsWith(LINK_FRAGMENT) && check()));
    // Another tab has signed in or out.
    addEventListener("storage", () => void check());
    addEventListener(SIGNED_OUT, () => setStanding((was) => (was?.me ? { problem: ENDED } : was)));
  }, []);
  if (!standing) return null;
  if (!standing.me) return <SignInPage problem={standing.problem} onSignedIn={check} />;
  return <Shell key={standing.me.id} me={standing.me} onSignOut={() => signOut().then(() => setStanding({}))} />;
}
