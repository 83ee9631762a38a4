/** Newline framing, as on stdio, over any stream of bytes. */
import type * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import type { Frame } from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"
import type { Connection, TransportError } from "../services/Transport.ts"
import { decode, FrameBuffer, oversized } from "./FrameBuffer.ts"

/** Both directions of a stream of bytes. */
export interface ByteStream {
  /** The peer's bytes, in any pieces. */
  readonly read: Stream.Stream<Uint8Array, TransportError>
  /** Writes text as UTF-8. It keeps the order of its callers, and waits while the peer is not reading. */
  readonly write: (text: string) => Effect.Effect<void, TransportError>
}

const [lineFeed, carriageReturn] = [0x0a, 0x0d]

/** A line without its byte order mark and its CR, which do not count against the limit. */
const content = (line: Uint8Array): Uint8Array => {
  const start = line[0] === 0xef && line[1] === 0xbb && line[2] === 0xbf ? 3 : 0
  const end = line[line.length - 1] === carriageReturn ? line.length - 1 : line.length
  return end - start === line.length ? line : line.subarray(start, end)
}

const splitter = (maxBytes: number): ((chunk: Uint8Array) => Array<Frame>) => {
  const held = new FrameBuffer()
  let discarding = false
  return (chunk) => {
    const frames: Array<Frame> = []
    for (let start = 0; start < chunk.length;) {
      const found = chunk.indexOf(lineFeed, start)
      const complete = found !== -1
      let line = chunk.subarray(start, complete ? found : chunk.length)
      start += line.length + 1
      if (discarding) {
        discarding = !complete
        continue
      }
      if (!complete || held.length > 0) {
        held.append(line)
        line = complete ? held.take() : held.bytes
      }
      line = content(line)
      if (line.length > maxBytes) {
        frames.push(oversized(line))
        held.take()
        discarding = !complete
      } else if (complete) {
        const text = decode(line)
        if (/\S/.test(text)) frames.push(text)
      }
    }
    return frames
  }
}

/** A connection with one message on each line. A line past `messageBytes` is reported at once, then skipped. */
export const make = ({ read, write }: ByteStream, limits: Pick<Limits, "messageBytes">): Connection => ({
  send: (text) => write(`${text}\n`),
  incoming: Stream.mapAccumArray(
    read,
    () => splitter(limits.messageBytes),
    (split, chunks) => [split, chunks.flatMap(split)],
    { onHalt: (split) => split(Uint8Array.of(lineFeed)) }
  )
})
