export { afterFile, temporaryFolder } from "./clean-up.js";
export { freshDatabase, mongodBinary, mongodbUri, Service, shard, sharded, startService } from "./service.js";
export { testWithMongod } from "./needs-mongod.js";
export { stubs, type Protocol } from "./stubs.js";
export { MEASURED, ROOT, WeirProcess } from "./weir-process.js";
