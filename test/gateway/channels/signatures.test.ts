/** The examples that the platforms publish. */
import { expect, test } from "vitest";
import { verifyHub, verifySlack, verifyTwilio } from "#gateway/channels/signatures.ts";
import "./direct.ts";

const bytes = (text: string) => new TextEncoder().encode(text);

test("GitHub and WhatsApp", async () => {
  const signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
  const headers = new Headers({ "x-hub-signature-256": signature });
  expect(await verifyHub(headers, bytes("Hello, World!"), "It's a Secret to Everybody")).toBe(true);
  expect(await verifyHub(headers, bytes("Hello, World!\n"), "It's a Secret to Everybody")).toBe(false);
});

test("Slack, for five minutes either way", async () => {
  const body = bytes(
    "token=xyzz0WbapA4vBCDEFasx0q6G&team_id=T1DC2JH3J&team_domain=testteamnow&channel_id=G8PSS9T3V&channel_name=foobar&user_id=U2CERLKJA&user_name=roadrunner&command=%2Fwebhook-collect&text=&response_url=https%3A%2F%2Fhooks.slack.com%2Fcommands%2FT1DC2JH3J%2F397700885554%2F96rGlfmibIGlgcZRskXaIFfN&trigger_id=398738663015.47445629121.803a0bc887a14d10d2c447fce8b6703c",
  );
  const headers = new Headers({
    "x-slack-request-timestamp": "1531420618",
    "x-slack-signature": "v0=a2114d57b48eac39b9ad189dd8316235a7b4a8d21a10bd27519666489c69b503",
  });
  const after = (seconds) =>
    verifySlack(headers, body, "8f742231b10e8888abcd99yyyzzz85a5", (1531420618 + seconds) * 1000);
  expect(await Promise.all([-301, 0, 300, 301].map(after))).toEqual([false, true, true, false]);
});

test("Twilio, whose signature may leave out the port", async () => {
  const headers = new Headers({ "x-twilio-signature": "RSOYDt4T1cUTdK1PDd93/VVr8B8=" });
  const form = new URLSearchParams({
    To: "+18005551212",
    From: "+14158675309",
    Digits: "1234",
    Caller: "+14158675309",
    CallSid: "CA1234567890ABCDE",
  });
  const at = (host) => verifyTwilio(headers, new URL(`https://${host}/myapp.php?foo=1&bar=2`), form, "12345");
  expect(await Promise.all(["mycompany.com", "mycompany.com:8443", "other.com"].map(at))).toEqual([true, true, false]);
});
