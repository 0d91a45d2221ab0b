import type { Command } from "commander";
import { addSettings, parseSettings } from "../settings.js";

export function addShard(program: Command): void {
  addSettings(program.command("shard"), ["mongodbUri", "mongodbDatabase"])
    .description("spread Weir's collections over the shards of a MongoDB cluster; safe to repeat")
    .action(async (given: Record<string, string>) => {
      const { mongodbUri, mongodbDatabase } = parseSettings(given);
      if (!mongodbUri) throw new Error("weir shard needs WEIR_MONGODB_URI (--mongodb-uri), naming a mongos.");
      const { chooseDatabase } = await import("../database.js");
      const { shardDatabase } = await import("../../store/mongo/shard.js");
      const { createNoteLog } = await import("../service/log.js");
      const database = chooseDatabase(mongodbUri, mongodbDatabase);
      const placements = shardDatabase({ mongodbUri, database }, createNoteLog());
      for await (const { collection, shards, leftToBalancer } of placements) {
        const rest = leftToBalancer
          ? "; too large to move at once, so MongoDB's balancer will spread it"
          : "";
        process.stdout.write(`${database}.${collection} is on ${shards.join(", ")}${rest}\n`);
      }
    });
}
