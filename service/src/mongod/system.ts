import { arch } from "node:os";
import { getOS, isLinuxOS } from "mongodb-memory-server-core/lib/util/getos/index.js";

/** The variables that make the download pick a build which runs on this system. Throws if there is none. */
export async function downloadSettings(): Promise<NodeJS.ProcessEnv> {
  const system = await getOS();
  if (!isLinuxOS(system)) return {};
  const isLike = (name: string): boolean => [system.dist, ...(system.id_like ?? [])].includes(name);
  // conda-forge's builds need glibc as well.
  if (isLike("alpine")) {
    throw new Error(
      "MongoDB makes no build for Alpine. Run it elsewhere, and set WEIR_MONGODB_URI to that replica set.",
    );
  }
  if (arch() !== "arm64" || !isLike("debian") || isLike("ubuntu")) return {};
  // MongoDB makes no build for Debian on arm64. These Ubuntu releases have the same OpenSSL, and no newer glibc.
  return { MONGOMS_DISTRO: system.release === "11" ? "ubuntu-20.04" : "ubuntu-22.04" };
}
