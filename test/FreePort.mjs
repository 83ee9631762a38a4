import { once } from "node:events"
import { createServer } from "node:net"

/** A loopback port that was free a moment ago, for a program that cannot pick its own. */
export const freePort = async () => {
  const listener = createServer().listen(0, "127.0.0.1")
  await once(listener, "listening")
  const { port } = listener.address()
  await once(listener.close(), "close")
  return port
}
