/** Cuts a streamed body anew, at the ends of lines, so that no secret lies across two entries. */

export interface Pieces {
  readonly add: (piece: string) => void
  /** Writes what is held. */
  readonly end: (isWhole: boolean) => void
}

/** As long as HTTP lets a header be. */
const longestSecret = 16 * 1024

const mostHeld = 4 * longestSecret

/** A text that was cut off may end in the start of a secret, which no search for the whole would find. */
export const withoutLastWord = (text: string): string =>
  text.replace(/(?<![\w+/=.~%\\-])[\w+/=.~%\\-]{8,}$/, "[hidden]")

export const make = (write: (text: string) => void, scrub: (text: string) => string): Pieces => {
  let held = ""
  const writeUpTo = (end: number): void => {
    if (end > 0) write(held.slice(0, end))
    held = held.slice(end)
  }
  return {
    add: (piece) => {
      const lineEnd = Math.max(piece.lastIndexOf("\n"), piece.lastIndexOf("\r")) + 1
      held += piece
      if (lineEnd > 0) writeUpTo(held.length - piece.length + lineEnd)
      if (held.length <= mostHeld) return
      held = scrub(held)
      writeUpTo(Math.max(0, held.length - longestSecret))
    },
    end: (isWhole) => {
      if (!isWhole) held = withoutLastWord(held)
      writeUpTo(held.length)
    }
  }
}
