/**
 * What the two ends of a message show, when it is refused without being parsed. Its bulk is in one member, and senders
 * put the id before that or after it. With the id, the right call can fail.
 */

/** Enough of each end of a message to hold the members around its bulk. */
export const edgeLength = 1024

const string = String.raw`"(?:[^"\\]|\\.)*"`
const member = String.raw`\s*${string}\s*:\s*(?:${string}|[-+.\w]+)\s*`
const id = String.raw`\s*"id"\s*:\s*(${string}|-?\d+)\s*`
const opening = String.raw`^\s*\{(?:${member},)*`

const leadingId = new RegExp(`${opening}${id}[,}]`)
const trailingId = new RegExp(String.raw`,${id}(?:,${member})*\}\s*$`)
const leadingKind = new RegExp(String.raw`${opening}\s*"(result|error|params)"`)

/** The id, as it was written. */
export const idIn = (head: string, tail = ""): string | undefined =>
  (leadingId.exec(head.slice(0, edgeLength)) ?? trailingId.exec(tail.slice(-edgeLength)))?.[1]

/** Undefined if its start does not tell. */
export const isResponse = (head: string): boolean | undefined => {
  const key = leadingKind.exec(head.slice(0, edgeLength))?.[1]
  return key === undefined ? undefined : key !== "params"
}
