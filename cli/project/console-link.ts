import type { SallyportClient } from "#client/client.ts";
import { LINK_FRAGMENT, type SignInLink } from "#protocol/console.ts";

export interface ConsoleLink {
  url: string;
  expires_at: string;
}

/** A link that signs one browser in with the client's token. */
export async function consoleLink(client: SallyportClient, gatewayUrl: string): Promise<ConsoleLink> {
  const { secret, expires_at } = await client.request<SignInLink>("POST", "/api/console/links");
  return { url: `${gatewayUrl}/${LINK_FRAGMENT}${secret}`, expires_at };
}

export function describeLink({ url, expires_at }: ConsoleLink): string {
  const until = new Date(expires_at).toTimeString().slice(0, 5);
  return `Console: ${url}\nThe link signs in once, until ${until}. \`sallyport console\` prints another.`;
}
