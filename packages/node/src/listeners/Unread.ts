/**
 * The rest of a refused body is read and dropped, so that its sender gets the answer. Left to the garbage collector,
 * a flood of such bodies would take tens of megabytes that the memory budget knows nothing of.
 */
import type { IncomingMessage } from "node:http"

/** A buffer that is transferred to a closed port is freed at once. */
const nowhere = new MessageChannel().port1
nowhere.close()

/** Frees each further piece as it comes, unless someone else can see it. */
export const free = (request: IncomingMessage): void => {
  if (request.complete) return
  request.on("data", ({ buffer, length }: Buffer<ArrayBuffer>) => {
    if (length === buffer.byteLength && request.listenerCount("data") === 1) nowhere.postMessage(undefined, [buffer])
  })
}
