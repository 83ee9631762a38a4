/** Newline framing, as on stdio, over any stream of bytes. */
import * as Effect from "effect/Effect"
import * as Stream from "effect/Stream"
import { edgeLength, idIn } from "../protocol/Edges.ts"
import type { Frame, Oversized, Reason } from "../protocol/JsonRpc.ts"
import type { Limits } from "../protocol/Limits.ts"
import { type Hold, Intake, unaskedBytes } from "../services/Intake.ts"
import type { Connection, TransportError } from "../services/Transport.ts"
import { decode, decodeStrictly, FrameBuffer, free, oversized } from "./FrameBuffer.ts"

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

class Splitter {
  readonly held = new FrameBuffer()
  readonly #maxBytes: number
  readonly #decode: (line: Uint8Array) => Frame
  #frames: Array<Frame> = []
  #skipping = false
  /** The line that is being skipped, if its id is still to come. Its end is then all that is held. */
  #unnamed: Oversized | undefined

  constructor(maxBytes: number, isStrict: boolean) {
    this.#maxBytes = maxBytes
    this.#decode = isStrict ? decodeStrictly : decode
  }

  /** Gives up the unfinished line. */
  drop(reason?: Reason): void {
    const line = content(this.held.take())
    const dropped = oversized(line, reason)
    this.#skipping = true
    if (/^\s*\{/.test(dropped.head) && idIn(dropped.head) === undefined) {
      this.#unnamed = dropped
      this.held.append(line.subarray(-edgeLength))
    } else this.#frames.push(dropped)
    free(line)
  }

  #skip(piece: Uint8Array, isComplete: boolean): void {
    this.#skipping = !isComplete
    if (this.#unnamed === undefined) return
    this.held.append(this.held.take().subarray(-edgeLength))
    this.held.append(piece.subarray(-edgeLength))
    if (!isComplete) return
    this.#frames.push({ ...this.#unnamed, tail: decode(this.held.take()) })
    this.#unnamed = undefined
  }

  #add(piece: Uint8Array, isComplete: boolean): void {
    const isWhole = isComplete && this.held.length === 0 && piece.length <= this.#maxBytes
    if (!isWhole) this.held.append(piece)
    const line = content(isWhole ? piece : this.held.bytes)
    if (line.length > this.#maxBytes) {
      this.drop()
      this.#skip(piece.subarray(0, 0), isComplete)
    } else if (isComplete) {
      if (!isWhole) this.held.take()
      const frame = this.#decode(line)
      if (typeof frame !== "string" || /\S/.test(frame)) this.#frames.push(frame)
    }
  }

  /** The frames that these chunks complete. */
  split(chunks: ReadonlyArray<Uint8Array>): Array<Frame> {
    for (const chunk of chunks) {
      for (let start = 0; start < chunk.length;) {
        const found = chunk.indexOf(lineFeed, start)
        const piece = chunk.subarray(start, found === -1 ? chunk.length : found)
        start += piece.length + 1
        if (this.#skipping) this.#skip(piece, found !== -1)
        else this.#add(piece, found !== -1)
      }
    }
    const frames = this.#frames
    this.#frames = []
    return frames
  }
}

type Frames = Stream.Stream<Frame, TransportError>

const framesOf = (read: ByteStream["read"], splitter: Splitter, hold: Hold | undefined): Frames => {
  let asked = 0
  /** Asks for what an unfinished line has grown to, or gives back what a finished one took. */
  const settle: Effect.Effect<void> = Effect.suspend(() => {
    const bytes = splitter.held.length > unaskedBytes ? splitter.held.length : 0
    if (hold === undefined || bytes === asked) return Effect.void
    return Effect.flatMap(hold((asked = bytes)), (reason) => {
      if (reason !== undefined) splitter.drop(reason)
      return settle
    })
  })
  const step = (chunks: ReadonlyArray<Uint8Array>): Effect.Effect<ReadonlyArray<Frame>> => {
    const frames = splitter.split(chunks)
    return Effect.map(settle, () => [...frames, ...splitter.split([])])
  }
  return Stream.mapAccumArrayEffect(
    read,
    () => undefined,
    (_, chunks) => Effect.map(step(chunks), (frames) => [undefined, frames] as const),
    { onHalt: () => splitter.split([Uint8Array.of(lineFeed)]) }
  )
}

/** A connection with one message on each line. A line past `messageBytes` is skipped, and reported once its id is known. */
export const make = ({ read, write }: ByteStream, limits: Pick<Limits, "messageBytes">): Connection => ({
  send: (text) => write(`${text}\n`),
  incoming: Stream.unwrap(
    Effect.gen(function* () {
      const intake = yield* Intake
      const hold = intake && (yield* intake.open)
      return framesOf(read, new Splitter(limits.messageBytes, intake?.isStrict === true), hold)
    })
  )
})
