// A raw client on stdio or a socket. An answer is `{ reply }`, with no reply if the stream was closed first.
import { eachLine } from "./Lines.mjs"

export const make = (input, output) => {
  /** By id. A message that was sent with none but `null` gets the next error that names no request. */
  const waiting = new Map()
  /** Errors that nobody was waiting for. */
  const strays = []

  eachLine(input, (line) => {
    const message = JSON.parse(line)
    if (message.method !== undefined) {
      return waiting.get(message.params?._meta?.["io.modelcontextprotocol/subscriptionId"])?.onNotification?.(message)
    }
    const id = (Array.isArray(message) ? message.find((item) => waiting.has(item.id)) : message)?.id ?? null
    if (!waiting.has(id)) return strays.push(message)
    waiting.get(id).resolve({ reply: message })
    waiting.delete(id)
  })
  input.on("close", () => waiting.forEach(({ resolve }) => resolve({})))
  for (const stream of [input, output]) stream.on("error", () => {})

  return {
    strays,
    send: ({ id, parts }, onNotification) =>
      new Promise((resolve) => {
        if (input.destroyed) return resolve({})
        for (const part of [...parts, "\n"]) output.write(part)
        if (id === undefined) resolve({})
        else waiting.set(id, { resolve, onNotification })
      }),
    stall: () => void input.pause(),
    resume: () => void input.resume(),
    leave: () => void output.destroy()
  }
}
