// For workerd: a server in the Worker itself, one in a Durable Object, and a client.
import { exercise, serve } from "./scenario.mjs"

const server = serve()

export class Durable {
  #server = serve({ http: { path: "/durable" } })
  fetch(request) {
    return this.#server.fetch(request)
  }
}

export default {
  async fetch(request, { DURABLE }) {
    const { pathname, searchParams } = new URL(request.url)
    if (pathname === "/client") return Response.json(await exercise(searchParams.get("url")))
    return pathname === "/durable" ? DURABLE.getByName("one").fetch(request) : server.fetch(request)
  }
}
