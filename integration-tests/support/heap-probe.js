// Loaded into a replica under test. On SIGUSR2 it logs the memory that is still in use after a full collection.
let asked = 0;
process.on("SIGUSR2", () => {
  // Buffers are freed one collection after the objects that held them.
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  console.log(JSON.stringify({ msg: `memory ${++asked}`, bytes: heapUsed + external }));
});
