/**
 * How much memory JSON takes, worked out from its text before it is parsed. A megabyte of `{}` takes twenty, so a
 * message's size says little. The prices are V8's on 64 bits, rounded up.
 */
import { endOfString } from "./Scan.ts"

const price = {
  object: 72,
  list: 64,
  member: 8,
  string: 24,
  number: 16,
  /** Objects with the same keys in the same order share the record of them. */
  newKey: 200,
  /** A key that is a number makes its object a list as well, with gaps. */
  index: 320,
  /** Read verbatim, a number such as `1.0` has its digits kept in a table. */
  digits: 320
} as const

/** The keys that have followed a run of keys. */
type Shape = Map<string, Shape>

/** Telling keys apart takes memory too. Past this many, each that is not known yet counts as new every time. */
const shapesKept = 4096
/** An object with more keys than this is a table of its own, and shares nothing. */
const sharedKeys = 127

/** Up to this length, a message is taken for a heavy one of its size, which is quicker than weighing it. */
const shortLength = 1024

const beyondLatin1 = /[\u0100-\uffff]/
/** With its digits it is found sooner, in text that has many other escapes. */
const escapedUnit = /\\u[\da-f]{4}/i

/** One character beyond Latin-1 makes every character of its string take two bytes. */
export const ofText = (text: string): number => (beyondLatin1.test(text) ? 2 : 1) * text.length

/** What a text takes until it has been written: itself, and its bytes. */
export const ofUnsent = (text: string): number => (text.length <= shortLength ? 4 * text.length : 2 * ofText(text))

const isDigit = (char: number): boolean => char >= 0x30 && char <= 0x39

const number = /[-+.\deE]+/y

/** What the value of a text takes, if the text is JSON. One that passes `nesting` is never parsed, and takes nothing. */
export const ofValue = (text: string, isVerbatim = false, nesting = Infinity): number => {
  const root: Shape = new Map()
  /** By depth, the keys so far of each object that is open. */
  const open: Array<{ shape: Shape | undefined; keys: number } | undefined> = []
  let [weight, characters, shapes] = [0, 0, 0]

  const keyed = (start: number, end: number, depth: number): number => {
    const object = open[depth]
    const first = text.charCodeAt(start + 1)
    if (object === undefined || isDigit(first) || first === 0x5c) return price.index + 2 * (end - start)
    const key = text.slice(start, end)
    const before = object.shape
    object.shape = before?.get(key)
    if (++object.keys === sharedKeys) {
      object.shape = undefined
      return sharedKeys * price.newKey
    }
    if (object.shape !== undefined) return 0
    if (before !== undefined && shapes++ < shapesKept) before.set(key, (object.shape = new Map()))
    return price.newKey + 2 * key.length
  }

  for (let [at, start, end, depth] = [0, 0, 0, 0]; at < text.length; at++) {
    const char = text.charCodeAt(at)
    if (isDigit(char) || char === 0x2d) {
      number.lastIndex = at
      number.test(text)
      const digits = isVerbatim ? text.slice(at, number.lastIndex) : "0"
      weight += digits === "0" || digits === String(Number(digits)) ? price.number : price.digits
      at = number.lastIndex - 1
    } else if (char === 0x22) {
      start = at
      end = endOfString(text, at)
      at = end - 1
      characters += end - start
      weight += price.string
    } else if (char === 0x3a && end > start) {
      characters -= end - start
      weight += keyed(start, end, depth) - price.string
      start = end
    } else if (char === 0x2c) weight += price.member
    else if (char === 0x5b || char === 0x7b) {
      if (++depth > nesting) return 0
      open[depth] = char === 0x7b ? { shape: root, keys: 0 } : undefined
      weight += char === 0x7b ? price.object : price.list
    } else if (char === 0x5d || char === 0x7d) depth = Math.max(0, depth - 1)
  }
  return weight + characters * (beyondLatin1.test(text) || (text.includes("\\") && escapedUnit.test(text)) ? 2 : 1)
}

/** What a message takes, as text and as a value. One that is read verbatim is passed on, so it has a second text. */
export const ofMessage = (text: string, isVerbatim: boolean, nesting: number): number =>
  text.length <= shortLength
    ? 16 * text.length
    : (isVerbatim ? 2 : 1) * ofText(text) + ofValue(text, isVerbatim, nesting)

/** What a value takes that is kept for long, such as a session's record. */
export const ofKept = (value: unknown): number => ofValue(JSON.stringify(value))
