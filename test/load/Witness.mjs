// A line to each server process that does not pass through the budget. It hears what ran, and gives commands.
import { EventEmitter, once } from "node:events"
import { createServer } from "node:net"
import { createInterface } from "node:readline"

export const make = async () => {
  const events = new EventEmitter().setMaxListeners(0)
  const counts = new Map()
  const pids = new Map()
  const sockets = new Set()
  let lastCommand = 0

  const listener = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket)
    socket.on("close", () => [sockets, pids].forEach((all) => all.delete(socket)))
    createInterface({ input: socket })
      .on("error", () => {})
      .on("line", (line) => {
        if (line.startsWith("pid ")) return pids.set(socket, Number(line.slice(4)))
        counts.set(line, (counts.get(line) ?? 0) + 1)
        events.emit(line)
      })
  }).listen(0, "127.0.0.1")
  await once(listener, "listening")

  const heard = (event, tag) => (counts.has(`${event} ${tag}`) ? Promise.resolve() : once(events, `${event} ${tag}`))

  const commandOne = (socket, command) =>
    new Promise((resolve) => {
      const tag = ++lastCommand
      socket.once("close", resolve)
      // A server whose session has ended may have hung up already, and its "close" is then still to come.
      if (socket.writable) socket.write(`${JSON.stringify({ ...command, tag })}\n`)
      events.once(`done ${tag}`, () => resolve(socket.off("close", resolve)))
    })

  /** Resolves when every server has carried it out, and so when all that they reported before has been heard. */
  const command = (name, args) => Promise.all([...sockets].map((socket) => commandOne(socket, { name, ...args })))

  return {
    port: listener.address().port,
    heard,
    command,
    runs: (tag) => counts.get(`ran ${tag}`) ?? 0,
    pids: () => [...pids.values()],
    close: () => {
      listener.close()
      for (const socket of sockets) socket.destroy()
    }
  }
}
