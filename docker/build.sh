#!/bin/sh
# Builds Weir, and fills the folder given with what the image needs at run time and nothing else.
set -eu
mkdir -p "${1:?give the folder to fill}"
app=$(cd "$1" && pwd)
cd "$(dirname "$0")/.."

node scripts/setup.js
tar -c --exclude='*.map' --exclude='*.d.ts' --exclude='.tsbuildinfo' \
  package.json package-lock.json ./*/package.json sdk-ts/dist service/dist docker/example-worker.js |
  tar -x -C "$app"
cd "$app"
# Without --omit=optional, npm would install the SDK's optional peer, the AI SDK.
npm ci --omit=dev --omit=optional --workspace=service --workspace=sdk-ts --ignore-scripts --prefer-offline --no-audit --no-fund
