import { type ReactNode, useEffect, useRef } from "react";
import { useRefusal } from "./api/token.js";
import { type Place, PlaceContext, usePlaceOfAddress } from "./place.js";
import { QueuesPage } from "./queues-page.js";
import { RunPage } from "./run/run-page.js";
import { RunsPage } from "./runs/runs-page.js";
import { TokenPage } from "./token-page.js";
import { TopBar } from "./top-bar.js";
import { Empty } from "./ui/parts.js";

function pageOf({ page, runId, listLink }: Place): ReactNode {
  if (page === "runs") return runId ? <RunPage runId={runId} /> : <RunsPage />;
  if (page === "queues") return <QueuesPage />;
  return (
    <Empty>
      There is no such page. <a href={listLink()}>See the runs</a>.
    </Empty>
  );
}

export function App(): ReactNode {
  const place = usePlaceOfAddress();
  const refusal = useRefusal();
  const main = useRef<HTMLElement>(null);
  const pageKey = JSON.stringify([place.namespace, place.page, place.runId]);
  // As after a page load, the keyboard starts at the top of the new page.
  useEffect(() => {
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [pageKey]);
  return (
    <PlaceContext value={place}>
      <TopBar />
      <main key={pageKey} ref={main} tabIndex={-1}>
        {refusal === undefined ? pageOf(place) : <TokenPage refusal={refusal} />}
      </main>
    </PlaceContext>
  );
}
