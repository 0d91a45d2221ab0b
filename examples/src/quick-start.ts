import { handler, Weir, workflow } from "@weir/sdk";

const draft = handler("draft", (state: { topic: string }) => ({ text: `All about ${state.topic}` }));
const publish = handler("publish", (state: { text: string }) => ({ published: state.text.toUpperCase() }));

const article = workflow<{ topic: string }>("article")
  .budget({ maxCostUnits: 10 })
  .step(draft)
  .waitForSignal("approved")
  .step(publish);

async function main(): Promise<void> {
  const weir = new Weir();
  weir.worker({ workflows: [article] });

  const run = await weir.dispatch(article, { topic: "weirs" });
  await run.signal("approved");
  console.log((await run.result()).published); // ALL ABOUT WEIRS

  await weir.close();
}

void main();
