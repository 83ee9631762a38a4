/** Bounds the connections that have no request in hand, which the memory budget knows nothing of. */
import type { Limits } from "mcp-negotiate"
import type { Server } from "node:http"
import type { Socket } from "node:net"

/** One takes about an eighth of this, and so all of them an eighth of the budget. */
const bytesEach = 128 * 1024

/** Closes the one that has been idle for longest whenever there are too many. Call what it returns with each that becomes idle. */
export const bound = (listener: Server, { memoryBytes = Infinity }: Limits): ((socket: Socket) => void) => {
  const most = Math.max(1024, memoryBytes / bytesEach)
  const idle = new Set<Socket>()
  const rest = (socket: Socket): void => {
    if (socket.destroyed || idle.add(socket).size <= most) return
    const [oldest] = idle
    if (oldest !== undefined && idle.delete(oldest)) oldest.destroy()
  }
  listener.on("connection", (socket) => rest(socket.once("close", () => idle.delete(socket))))
  listener.on("request", ({ socket }) => idle.delete(socket))
  return rest
}
