/** The loopback port to which the browser brings an authorization server's answer. */
import { once } from "node:events"
import { createServer, type ServerResponse } from "node:http"
import type { AddressInfo } from "node:net"
import { LoginFailed } from "./Options.ts"

export interface Callback {
  readonly redirect: URL
  /** The query of the first request with the right `state`. Anyone on this machine can send others. */
  readonly answer: Promise<URLSearchParams>
  readonly close: () => void
}

/** The page repeats nothing that came in. */
const say = (response: ServerResponse, status: number, text: string): ServerResponse =>
  response
    .writeHead(status, {
      "content-type": "text/plain; charset=utf-8",
      "cache-control": "no-store",
      connection: "close"
    })
    .end(`${text}\n`)

/** Port 0 is any free one. Rejects with `LoginFailed` if the port cannot be had. */
export const listen = async (port: number, state: string): Promise<Callback> => {
  const server = createServer()
  const answer = new Promise<URLSearchParams>((resolve) =>
    server.on("request", ({ url = "" }, response) => {
      const query = new URLSearchParams(url.replace(/^[^?]*/, ""))
      if (query.get("state") !== state)
        return say(response, 400, "This is not the login that mcp-negotiate is waiting for.")
      response.on("close", () => resolve(query))
      return say(response, 200, "mcp-negotiate has the answer, and will tell you how it went. You can close this page.")
    })
  )
  await once(server.listen(port, "127.0.0.1"), "listening").catch(({ code }: NodeJS.ErrnoException) => {
    const why = code === "EADDRINUSE" ? "is in use" : `cannot be opened (${code})`
    throw new LoginFailed({ message: `The callback port ${port} ${why}.` })
  })
  const redirect = new URL(`http://127.0.0.1:${(server.address() as AddressInfo).port}/callback`)
  return { redirect, answer, close: () => server.close().closeAllConnections() }
}
