/** Trying an agent: the runs of one session, which lasts as long as the browser's tab. */
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { AgentInfo, AgentList } from "#protocol/diagnostics.ts";
import { hasEnded, type RequestFile } from "#protocol/run.ts";
import { client, randomId } from "../api.ts";
import { cost, took } from "../format.ts";
import { useLoad } from "../load.ts";
import { ActionButton } from "../parts/action-button.tsx";
import { Choice } from "../parts/choice.tsx";
import { Composer } from "../parts/composer.tsx";
import { State } from "../parts/labels.tsx";
import { Await, Empty, Page, Problem } from "../parts/page.tsx";
import { go, href, type PageProps } from "../route.ts";
import { useFollowed } from "../run/follow.ts";
import { Transcript } from "../run/transcript.tsx";
import { loadAgents, NoAgents } from "./agents.tsx";

const NEAR_END_PX = 120;

interface Thread {
  session: string;
  runs: string[];
}

function newThread(): Thread {
  return { session: `console-${randomId()}`, runs: [] };
}

function useThread(agent: string): [Thread, (thread: Thread) => void] {
  const name = `chat ${agent}`;
  const [thread, setThread] = useState(
    () => (JSON.parse(sessionStorage.getItem(name) ?? "null") as Thread | null) ?? newThread(),
  );
  const keep = (next: Thread): void => {
    sessionStorage.setItem(name, JSON.stringify(next));
    setThread(next);
  };
  return [thread, keep];
}

/** Keeps the end in view as `element` grows, unless the reader has scrolled away from it. */
function followEnd(element: HTMLElement): () => void {
  let height = 0;
  const observer = new ResizeObserver(() => {
    const { scrollHeight } = document.documentElement;
    if (scrollY + innerHeight >= height - NEAR_END_PX) scrollTo(0, scrollHeight);
    height = scrollHeight;
  });
  observer.observe(element);
  return () => observer.disconnect();
}

function Exchange({ id, onLive }: { id: string; onLive?: (id: string | undefined) => void }): VNode {
  const loaded = useFollowed(id);
  const live = loaded.data !== undefined && !hasEnded(loaded.data.run.status);
  useEffect(() => {
    onLive?.(live ? id : undefined);
    return () => onLive?.(undefined);
  }, [live]);
  return (
    <Await loaded={loaded}>
      {(followed) => (
        <div>
          <Transcript {...followed} />
          <p class="muted afterword">
            <a href={href(`runs/${id}`)}>Details</a>{" "}
            {[took(followed.run), cost(followed.run)].filter(Boolean).join(" · ")}
          </p>
        </div>
      )}
    </Await>
  );
}

function Chat({ agent, agents }: { agent: AgentInfo; agents: AgentList["agents"] }): VNode {
  const [{ session, runs }, keep] = useThread(agent.id);
  const [live, setLive] = useState<string>();
  const list = useRef<HTMLDivElement>(null);
  useEffect(() => (list.current ? followEnd(list.current) : undefined), []);
  const send = async (message: string, files: RequestFile[], idempotencyKey: string): Promise<void> => {
    const { id } = await client.createRun({ agent: agent.id, message, files, session }, { idempotencyKey });
    keep({ session, runs: [...runs, id] });
  };
  const tools = (
    <>
      <Choice
        label="Agent"
        value={agent.id}
        options={agents.map(({ id }) => id)}
        onChange={(id) => go("chat", { agent: id })}
      />
      <button onClick={() => keep(newThread())}>New session</button>
    </>
  );
  const stop = live && <ActionButton action={() => client.cancelRun(live)}>Stop</ActionButton>;
  return (
    <div class="chat">
      <Page title="Chat" beside={agent.state !== "ready" && <State of={agent.state} />} tools={tools}>
        <div class="exchanges" ref={list}>
          {runs.map((id) => (
            <Exchange key={id} id={id} onLive={id === runs.at(-1) ? setLive : undefined} />
          ))}
          {runs.length === 0 && (
            <Empty title={`Try ${agent.id}`}>
              {agent.description && <span class="line">{agent.description}</span>}
              Type below, or drop in a file. Enter sends, and Shift+Enter starts a new line.
            </Empty>
          )}
        </div>
        <Composer agent={agent.id} onSend={send} instead={stop} />
      </Page>
    </div>
  );
}

export function ChatPage({ query }: PageProps): VNode {
  const loaded = useLoad(loadAgents, [], ({ agents }) => agents.some(({ state }) => state !== "ready"));
  const { agents = [], default_agent } = loaded.data ?? {};
  const agent = agents.find(({ id }) => id === (query.agent ?? default_agent)) ?? agents[0];
  if (agent) return <Chat key={agent.id} agent={agent} agents={agents} />;
  return <Page title="Chat">{loaded.data ? <NoAgents /> : <Problem error={loaded.error} />}</Page>;
}
