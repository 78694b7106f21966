/** Signing in to the console. */
import { z } from "zod";

/** A one-time link is the gateway's address followed by this and the link's secret. */
export const LINK_FRAGMENT = "#link=";

export const signInLinkSchema = z.object({ secret: z.string(), expires_at: z.iso.datetime() });
export type SignInLink = z.infer<typeof signInLinkSchema>;

export const signInRequestSchema = z.union([
  z.strictObject({ token: z.string().trim().max(4096) }),
  z.strictObject({ link: z.string().max(4096) }),
]);
export type SignInRequest = z.infer<typeof signInRequestSchema>;

/** The page sends `csrf_token` as its bearer token. It is good only beside the cookie that came with it. */
export const signInSchema = z.object({ csrf_token: z.string() });
export type SignIn = z.infer<typeof signInSchema>;
