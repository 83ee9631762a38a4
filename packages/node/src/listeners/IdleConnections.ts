/** Bounds the connections that have no request in hand, which the memory budget knows nothing of. */
import type { Limits } from "mcp-negotiate"
import type { Server } from "node:http"
import type { Socket } from "node:net"

/** One takes about an eighth of this, and so all of them an eighth of the budget. */
const bytesEach = 128 * 1024

export interface IdleConnections {
  /** It has a request in hand. */
  readonly busy: (socket: Socket) => void
  readonly rest: (socket: Socket) => void
}

/** Whenever there are too many, it closes the eighth of them that have been idle for longest. */
export const bound = (listener: Server, { memoryBytes = Infinity }: Limits): IdleConnections => {
  const most = Math.max(1024, memoryBytes / bytesEach)
  /** For each connection, its place in the order in which they became idle, or zero while it is busy. */
  const places = new Map<Socket, number>()
  let [last, idle] = [0, 0]

  const move = (socket: Socket, place: number): void => {
    const before = places.get(socket)
    if (before === undefined) return
    places.set(socket, place)
    idle += Math.sign(place) - Math.sign(before)
  }
  const forget = (socket: Socket): void => {
    move(socket, 0)
    places.delete(socket)
  }
  const rest = (socket: Socket): void => {
    move(socket, ++last)
    if (idle <= most) return
    const oldest = [...places].filter(([, place]) => place > 0).sort((a, b) => a[1] - b[1])
    for (const [one] of oldest.slice(0, most / 8)) forget(one.destroy())
  }

  listener.on("connection", (socket) => {
    places.set(socket, 0)
    rest(socket.once("close", () => forget(socket)))
  })
  return { busy: (socket) => move(socket, 0), rest }
}
