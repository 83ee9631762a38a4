import { once } from "node:events"
import { request } from "node:https"
import { text } from "node:stream/consumers"

/** Gets an https URL, or posts a form to it, at a loopback port and with no proxy. */
export const direct = async (url, { port, ca, headers, form }) => {
  const { host, pathname, search } = new URL(url)
  const sent = request({
    host: "127.0.0.1",
    port,
    servername: host,
    ca,
    method: form ? "POST" : "GET",
    path: pathname + search,
    headers: { host, ...headers, ...(form && { "content-type": "application/x-www-form-urlencoded" }) }
  })
  const [reply] = await once(sent.end(form && String(new URLSearchParams(form))), "response")
  return { status: reply.statusCode, headers: reply.headers, body: await text(reply) }
}
