/** One message's bytes while they arrive. A list of pieces would let one-byte pieces cost far more than the limit. */
import type { Oversized } from "../protocol/JsonRpc.ts"

const decoder = new TextDecoder()
const empty = new Uint8Array(0)

/** Enough of a refused message to find its id. */
export const headLength = 1024

export class FrameBuffer {
  #store = empty
  length = 0

  get bytes(): Uint8Array {
    return this.#store.subarray(0, this.length)
  }

  append(piece: Uint8Array): void {
    const length = this.length + piece.length
    if (length > this.#store.length) {
      const grown = new Uint8Array(Math.max(length, this.length * 2))
      grown.set(this.bytes)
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

export const decode = (bytes: Uint8Array): string => decoder.decode(bytes)

export const oversized = (bytes: Uint8Array): Oversized => ({
  _tag: "Oversized",
  head: decode(bytes.subarray(0, headLength))
})
