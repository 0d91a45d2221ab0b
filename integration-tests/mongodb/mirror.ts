import { mockServer } from "../access/secured.js";

/** Stands in for MongoDB's downloads, and has no file. With `env`, a process asks here, and passes no proxy. */
export async function emptyMirror() {
  const asked: string[] = [];
  const url = await mockServer((request, response) => {
    asked.push(request.url!);
    response.writeHead(404).end();
  });
  const proxies = Object.keys(process.env).filter((name) => /proxy$/i.test(name));
  const env = {
    ...Object.fromEntries(proxies.map((name) => [name, ""])),
    MONGOMS_DOWNLOAD_MIRROR: url,
    MONGOMS_USE_HTTP: "true",
  };
  return { env, asked };
}
