/** One message's bytes while they arrive. A list of pieces would let one-byte pieces cost far more than the limit. */
import { edgeLength } from "../protocol/Edges.ts"
import { Code, type Frame, type Oversized, type Reason } from "../protocol/JsonRpc.ts"

const lenient = new TextDecoder()
const strict = new TextDecoder("utf-8", { fatal: true })
const empty = new Uint8Array(0)

/** Gives a buffer's memory back now, where the runtime can. A flood of refused messages outruns the garbage collector. */
export const free = ({ buffer }: Uint8Array): void => {
  if (buffer.byteLength >= 16 * 1024) (buffer as { transfer?: (length: number) => unknown }).transfer?.(0)
}

export class FrameBuffer {
  #store = empty
  length = 0

  get bytes(): Uint8Array {
    return this.#store.subarray(0, this.length)
  }

  /** `expected` is the length of the whole, if that is known. */
  append(piece: Uint8Array, expected = 0): void {
    const length = this.length + piece.length
    if (length > this.#store.length) {
      const grown = new Uint8Array(length <= expected ? expected : Math.max(length, this.length * 2))
      grown.set(this.bytes)
      free(this.#store)
      this.#store = grown
    }
    this.#store.set(piece, this.length)
    this.length = length
  }

  /** Hands over what is held, and holds nothing more. */
  take(): Uint8Array {
    const { bytes } = this
    this.#store = empty
    this.length = 0
    return bytes
  }
}

export const decode = (bytes: Uint8Array): string => lenient.decode(bytes)

/** The start of a message that is dropped. */
export const oversized = (bytes: Uint8Array, reason?: Reason): Oversized => ({
  _tag: "Oversized",
  head: decode(bytes.subarray(0, edgeLength)),
  ...(reason && { reason })
})

const notUtf8: Reason = {
  status: 400,
  error: { code: Code.ParseError, message: "The message is not valid UTF-8. Send it in UTF-8." }
}

/** A client's whole message. It is dropped if it is not UTF-8, since a handler would get other text than was meant. */
export const decodeStrictly = (bytes: Uint8Array): Frame => {
  try {
    return strict.decode(bytes)
  } catch {
    return { ...oversized(bytes, notUtf8), tail: decode(bytes.subarray(-edgeLength)) }
  }
}
