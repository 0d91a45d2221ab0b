export { findMongod, mongodAtHand } from "./find.js";
export { startLocalMongodb, type LocalMongodb } from "./local-mongodb.js";
export { startMongod, startProcess, type MongoProcess } from "./process.js";
export { formReplicaSet } from "./replica-set.js";
