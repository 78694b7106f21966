import { Memo } from "../memo.ts";
import type { SlackApi } from "./api.ts";

const REMEMBERED_MS = 60_000;
/** Slack waits 3 s for the ack. */
const TIMEOUT_MS = 2000;
const OUTSIDER_FLAGS = ["is_restricted", "is_stranger", "is_bot", "deleted"] as const;

interface User extends Partial<Record<(typeof OUTSIDER_FLAGS)[number], boolean>> {
  team_id?: string;
  /** In an Enterprise Grid, `team_id` is only one of a person's teams. */
  enterprise_user?: { teams?: string[] };
}

/** No event says whether its sender is a guest. Another team's people in a shared channel have none of the flags. */
export function membership(api: SlackApi): (id: string, team: string) => Promise<boolean> {
  const answers = new Memo<boolean>(REMEMBERED_MS);
  return (id, team) =>
    answers.get(`${team} ${id}`, async () => {
      const { user } = await api.call<{ user: User }>("users.info", { user: id }, TIMEOUT_MS);
      if (!user || OUTSIDER_FLAGS.some((flag) => user[flag])) return false;
      return user.team_id === team || (user.enterprise_user?.teams?.includes(team) ?? false);
    });
}
