import type { Command } from "commander";
import { addSettings, parseSettings } from "../settings.js";

export function addServe(program: Command): void {
  addSettings(program.command("serve"))
    .description("run one replica of the service on your MongoDB")
    .action(async (given: Record<string, string>) => {
      const settings = parseSettings(given);
      if (!settings.mongodbUri) {
        throw new Error(
          "weir serve needs WEIR_MONGODB_URI (--mongodb-uri). To have MongoDB started for you, use weir dev.",
        );
      }
      const { createLog, runService, untilSignal } = await import("../service/index.js");
      await runService(settings.mongodbUri, settings, createLog(settings.logLevel), untilSignal);
    });
}
