import { test } from "@jest/globals";
import { mongodBinary } from "./service.js";

/** For a test that starts a mongod of its own, which not every system has. */
export const testWithMongod = mongodBinary ? test : test.skip;
