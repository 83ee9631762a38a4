// The routing that a 1.x SDK leaves to its user on Streamable HTTP: one transport and one server for each session.
import { randomUUID } from "node:crypto"

/** A `node:http` handler. `serve` connects a new server to a new session's transport. */
export const bySession = (Transport, serve, options) => {
  const sessions = new Map()
  return async (request, response) => {
    const id = request.headers["mcp-session-id"]
    if (id !== undefined && !sessions.has(id)) return response.writeHead(404).end()
    let channel = sessions.get(id)
    if (channel === undefined) {
      channel = new Transport({
        ...options,
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (minted) => sessions.set(minted, channel)
      })
      await serve(channel)
    }
    await channel.handleRequest(request, response)
  }
}
