// A raw client on HTTP. An answer is `{ status, headers, reply }`, with no reply if the connection was closed first.
import { Agent, request } from "node:http"
import { eachLine } from "./Lines.mjs"

export const make = (url, localAddress, token) => {
  const agent = new Agent({ keepAlive: true, localAddress })
  const own = {
    authorization: `Bearer ${token}`,
    "content-type": "application/json",
    accept: "application/json, text/event-stream"
  }
  const responses = new Set()
  let isStalled = false
  let isGone = false

  const read = (response, onNotification, resolve) => {
    let reply
    eachLine(response, (line) => {
      if (!/^(data: ?)?[{[]/.test(line)) return
      const message = JSON.parse(line.replace(/^data:/, ""))
      if (message.method === undefined) reply = message
      else onNotification?.(message)
    })
    response.on("error", () => {})
    response.on("close", () => resolve({ status: response.statusCode, headers: response.headers, reply }))
  }

  /** A `chunked` body has no Content-Length, and an `unfinished` one lacks its last byte. */
  const send = (message, onNotification) =>
    new Promise((resolve) => {
      if (isGone) return resolve({})
      const { method = "POST", headers, parts = [], chunked, unfinished } = message
      const bytes = parts.reduce((sum, part) => sum + Buffer.byteLength(part), unfinished ? 1 : 0)
      const length = chunked ? {} : { "content-length": bytes }
      let hasResponse = false
      const outgoing = request(url, { method, agent, headers: { ...own, ...length, ...headers } }, (response) => {
        hasResponse = true
        read(response, onNotification, resolve)
        responses.add(response.once("close", () => responses.delete(response)))
        if (isStalled) response.pause()
      })
      outgoing.on("error", (error) => {
        if (hasResponse) return
        // A server may close an idle connection just as it is used again, and has then read nothing from it.
        resolve(outgoing.reusedSocket ? send(message, onNotification) : { cause: error.code })
      })
      for (const part of parts) outgoing.write(part)
      if (!unfinished) outgoing.end()
    })

  return {
    send,
    stall: () => {
      isStalled = true
      for (const response of responses) response.pause()
    },
    resume: () => {
      isStalled = false
      for (const response of responses) response.resume()
    },
    leave: () => {
      isGone = true
      agent.destroy()
    }
  }
}
