// For Chromium, as a page's script and as the script of its Web Worker, which serves a port.
import { MessagePortTransport } from "mcp-negotiate"
import { exercise, serve } from "./scenario.mjs"

globalThis.exercise = exercise

globalThis.exerciseWorker = (era) => {
  const { port1, port2 } = new MessageChannel()
  new Worker(import.meta.url, { type: "module" }).postMessage(era, [port1])
  return exercise(MessagePortTransport.make(port2))
}

if (globalThis.document === undefined) {
  addEventListener("message", ({ data: era, ports }) => serve({ era }).serve(MessagePortTransport.make(ports[0])))
}
