/**
 * Node makes a buffer for each piece that it reads, and a message that is refused must still be read to its end. Left
 * to the garbage collector, a flood of them would take tens of megabytes that the memory budget knows nothing of.
 */
import type { Readable } from "node:stream"

/** A buffer that is transferred to a closed port is freed at once. */
let nowhere: MessagePort | undefined

/** A smaller piece is not worth the time. */
const leastBytes = 16 * 1024

/** Frees a piece that its reader is done with, unless it shares its buffer or its source has another reader. */
export const free = ({ buffer, length }: Uint8Array, source: Readable): void => {
  if (length < leastBytes || length !== buffer.byteLength || source.listenerCount("data") !== 1) return
  if (nowhere === undefined) (nowhere = new MessageChannel().port1).close()
  nowhere.postMessage(undefined, [buffer as ArrayBuffer])
}
