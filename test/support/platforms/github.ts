/** A strict GitHub: signed `issue_comment` events, and the REST routes for comments and for an app's tokens. */
import { generateKeyPairSync } from "node:crypto";
import { jwtVerify } from "jose";
import { readMarkdown } from "./markup.ts";
import { FakePlatform, hmac, type Hook, Refusal, type Said } from "./platform.ts";

const BOT = "sallyport-bot";
const INSTALLATION_TOKEN = "made-up-installation-token";

function refuse(status: number, message: string): never {
  throw new Refusal(message, Response.json({ message }, { status }));
}

export function readGithubText(raw: string) {
  const read = readMarkdown(raw.replace(/\n\n<!-- sallyport -->$/, ""));
  const foreign = ["html", "image", "definition", "footnoteDefinition"].find((type) => read.types.has(type));
  if (foreign) throw new Error(`${foreign} reached a comment`);
  const { text, code, links } = read;
  return { raw, text, code, links, pings: read.prose.match(/(?<![A-Za-z0-9])@[A-Za-z0-9][\w-]*/g) ?? [] };
}

export class FakeGithub extends FakePlatform {
  readonly kind = "github";
  readonly webhookSecretEnv = "GITHUB_WEBHOOK_SECRET";
  readonly #keys = generateKeyPairSync("rsa", { modulusLength: 2048 });
  readonly env = {
    GITHUB_WEBHOOK_SECRET: "made-up-webhook-secret",
    /** In the form that GitHub hands out. */
    GITHUB_APP_KEY: this.#keys.privateKey.export({ type: "pkcs1", format: "pem" }) as string,
  };
  /** The issues that are pull requests, by number. */
  pulls = new Map<string, { head: string; base: string }>();
  hookConfig?: { url: string; secret: string; content_type: string };

  #comments: { id: number; place: string; body: string; user: object }[] = [];

  protected settings() {
    return {
      bot_login: BOT,
      webhook_secret_env: "GITHUB_WEBHOOK_SECRET",
      app_id: 7,
      private_key_env: "GITHUB_APP_KEY",
    };
  }

  override group = (n: number) => `acme/shared-${n}`;
  /** There are no private chats, so a person mentions the bot in a repository that nobody else uses. */
  override chatOf = ({ from, group }: Said) => group ?? `acme/repo-${from}`;

  signed(payload: object, event = "issue_comment"): Hook {
    const body = JSON.stringify(payload);
    const headers = {
      "content-type": "application/json",
      "x-github-event": event,
      "x-github-delivery": String(this.next()),
      "x-hub-signature-256": `sha256=${hmac("sha256", this.env.GITHUB_WEBHOOK_SECRET, body)}`,
    };
    return { headers, body };
  }

  payload(said: Said, commentFields = {}) {
    const { from, text = "", thread = "1" } = said;
    const body = said.mention || !said.group ? `@${BOT} ${text}` : text;
    const user = { id: Number(from), login: `user${from}`, type: "User" };
    const comment = { id: this.next(), body, user, author_association: "MEMBER", ...commentFields };
    this.#comments.push({ ...comment, place: `${this.chatOf(said)}#${thread}` });
    return {
      action: "created",
      repository: {
        full_name: this.chatOf(said),
        clone_url: `https://github.test/${this.chatOf(said)}.git`,
        owner: { login: "Acme", type: "Organization" },
      },
      issue: { number: Number(thread), pull_request: this.pulls.has(thread) ? {} : undefined },
      comment,
    };
  }

  hooks(said: Said) {
    return [this.signed(this.payload(said))];
  }

  noise(said: Said) {
    const id = Number(said.from);
    return [
      this.signed({ zen: "Keep it simple.", hook_id: 1 }, "ping"),
      this.signed({ ...this.payload(said), action: "edited" }),
      this.signed(this.payload(said, { user: { id, login: "other[bot]", type: "Bot" } })),
      this.signed(this.payload(said, { user: { id, login: BOT, type: "User" } })),
      this.signed(this.payload(said, { body: `> @${BOT} quoted\n\nand \`@${BOT}\` in code` })),
    ];
  }

  protected showsMessage({ method, url }: Request) {
    return method === "POST" && url.endsWith("/comments");
  }

  protected faultResponse(status: number, retryAfter?: number) {
    if (status !== 429)
      return Response.json({ message: status === 403 ? "Issue is locked" : "Server Error" }, { status });
    const headers = { "retry-after": String(retryAfter) };
    return Response.json({ message: "You have exceeded a secondary rate limit." }, { status: 403, headers });
  }

  protected async handle(request: Request) {
    const { pathname, searchParams } = new URL(request.url);
    const token = request.headers.get("authorization")?.replace("Bearer ", "") ?? "";
    if (!request.headers.get("user-agent")) refuse(403, "A User-Agent is required");
    if (/^\/app|\/installation$/.test(pathname)) {
      const options = { issuer: "7", maxTokenAge: 600 };
      await jwtVerify(token, this.#keys.publicKey, options).catch(() =>
        refuse(401, "A JSON web token could not be decoded"),
      );
      if (pathname === "/app/hook/config") this.hookConfig = await request.json();
      return Response.json({ id: 3, slug: BOT, token: INSTALLATION_TOKEN });
    }
    if (token !== INSTALLATION_TOKEN) refuse(401, "Bad credentials");
    const [, chat = "", rest = ""] = /^\/repos\/([^/]+\/[^/]+)\/(.*)$/.exec(pathname) ?? [];
    const [number = ""] = /\d+/.exec(rest) ?? [];
    const comments = this.#comments.filter(({ place }) => place === `${chat}#${number}`);
    switch (`${request.method} ${rest.replace(/\d+/, "N")}`) {
      case "POST issues/N/comments":
        return Response.json({ id: Number(this.show({ chat, thread: number, ...(await this.#content(request)) }).id) });
      case "PATCH issues/comments/N":
        this.edit(this.find(chat, number) ?? refuse(404, "Not Found"), await this.#content(request));
        return Response.json({ id: Number(number) });
      case "POST issues/comments/N/reactions":
        this.typing.push(chat);
        return Response.json({ id: 1 });
      case "GET issues/N":
        return Response.json({
          title: "The title",
          body: "The opening",
          user: { login: "opener" },
          comments: comments.length,
        });
      case "GET issues/N/comments": {
        const [size, page] = [Number(searchParams.get("per_page")), Number(searchParams.get("page"))];
        return Response.json(comments.slice((page - 1) * size, page * size));
      }
      case "GET pulls/N": {
        const { head, base } = this.pulls.get(number) ?? refuse(404, "Not Found");
        const repo = { clone_url: `https://github.test/${chat}.git` };
        return Response.json({
          head: { sha: head, repo: { clone_url: "https://github.test/a/fork.git" } },
          base: { sha: base, repo },
        });
      }
      default:
        return refuse(404, "Not Found");
    }
  }

  async #content(request: Request) {
    const { body } = await request.json();
    if (!body?.trim() || body.length > 65_536) refuse(422, "Validation Failed");
    return readGithubText(body);
  }
}
