import { handler, Weir, workflow } from "@weir/sdk";

const [namespace, concurrency] = process.argv.slice(2);

console.log("started");
new Weir({ namespace }).worker({
  workflows: [workflow("load").step(handler("work", () => ({ done: true })))],
  concurrency: Number(concurrency),
  onError: (error) => console.log(String(error)),
});
