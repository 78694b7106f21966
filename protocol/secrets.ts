/** What a container is told about its secrets. */

/** The variable that holds a JSON array of `SecretListing`. */
export const SECRETS_VARIABLE = "SALLYPORT_SECRETS";

export interface SecretListing {
  name: string;
  /** Where it works, in words. */
  use: string;
  exposed: boolean;
}

export function placeholderFor(name: string): string {
  return `{{secret:${name}}}`;
}
