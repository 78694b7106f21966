import type { VNode } from "preact";
import type { ApprovalList } from "#protocol/approval.ts";
import { get } from "../api.ts";
import { useLoad, type Loaded } from "../load.ts";
import { ApprovalCard } from "../parts/approval.tsx";
import { Time } from "../parts/labels.tsx";
import { Await, Empty, Page } from "../parts/page.tsx";
import { href, type PageProps } from "../route.ts";

export function useApprovals(): Loaded<ApprovalList> {
  return useLoad(() => get<ApprovalList>("/api/approvals"), []);
}

export function ApprovalsPage({ me }: PageProps): VNode {
  return (
    <Page title="Approvals">
      <Await loaded={useApprovals()}>
        {({ approvals }) =>
          approvals.length === 0 ? (
            <Empty title="Nothing waits for an answer">
              A run pauses here when it asks to use a tool or to reach a host. To be asked about hosts, give an agent{" "}
              <code>network.unlisted = "ask"</code>.
            </Empty>
          ) : (
            approvals.map((approval) => (
              <div key={approval.run_id + approval.code} class="waiting">
                <ApprovalCard approval={approval} mayAnswer={approval.may_answer}>
                  <strong>{approval.agent}</strong>, for {approval.identity},
                </ApprovalCard>
                <p class="muted">
                  Expires <Time at={approval.expires_at} />.{" "}
                  {(me.role === "operator" || me.id === approval.identity) && (
                    <a href={href(`runs/${approval.run_id}`)}>See the run</a>
                  )}
                </p>
              </div>
            ))
          )
        }
      </Await>
    </Page>
  );
}
