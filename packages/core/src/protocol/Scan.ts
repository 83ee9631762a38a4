/** Finds where things end in the text of JSON, without parsing it. Any text will do, and takes time in proportion. */

/**
 * A message is weighed, checked for nesting and marked, one straight after the other. Its few long values are most of
 * that work, so their ends are kept, by their starts.
 */
const ends = new Map<number, number>()
let scanned = ""

const longLength = 1024
/** The depth of a payload's members in a batch. To keep every level would take more memory than the text does. */
const keptDepth = 4

const endsIn = (text: string): Map<number, number> => {
  if (text !== scanned && ends.size > 0) ends.clear()
  // An equal text takes the place of the last, since only the very same one is compared at once.
  scanned = text
  return ends
}

/** Lets go of the text that was last scanned. */
export const forget = (): unknown => endsIn("")

/** Passes over the quotes that follow just one backslash. It repeats nothing, so no text can exhaust its stack. */
const likelyEnd = /"(?<![^\\]\\")/g

const endOfQuoting = (text: string, start: number): number => {
  const known = endsIn(text).get(start)
  if (known !== undefined) return known
  for (likelyEnd.lastIndex = start + 1; likelyEnd.test(text);) {
    const end = likelyEnd.lastIndex
    let before = end - 2
    while (text[before] === "\\") before--
    if ((end - before) % 2 === 1) continue
    if (end - start > longLength) ends.set(start, end)
    return end
  }
  return text.length
}

/** Where the string that opens at `start` has ended. */
export const endOfString = (text: string, start: number): number => {
  const at = text.indexOf('"', start + 1)
  return at !== -1 && text.charCodeAt(at - 1) !== 0x5c ? at + 1 : endOfQuoting(text, start)
}

/** Where the next object or list has ended, or Infinity if it has more levels than `nesting`. */
export const endOfHolder = (text: string, start: number, nesting = Infinity): number => {
  const known = endsIn(text).get(start)
  if (known !== undefined && nesting === Infinity && text[start] !== '"') return known
  const starts: Array<number> = []
  for (let at = start, depth = 0; at < text.length; at++) {
    const char = text.charCodeAt(at)
    if (char === 0x22) at = endOfString(text, at) - 1
    else if (char === 0x5b || char === 0x7b) {
      if (depth < keptDepth) starts[depth] = at
      if (++depth > nesting) return Infinity
    } else if (char === 0x5d || char === 0x7d) {
      if (--depth <= 0) return at + 1
      const opened = starts[depth] ?? at
      if (at - opened > longLength) ends.set(opened, at + 1)
    }
  }
  return text.length
}
