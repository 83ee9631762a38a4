import { setFlagsFromString } from "node:v8"
import { runInNewContext } from "node:vm"
import { expect, test } from "vitest"
import * as Verbatim from "../../src/protocol/Verbatim.ts"
import * as Weight from "../../src/protocol/Weight.ts"

setFlagsFromString("--expose-gc")
const collect: () => void = runInNewContext("gc")
const heap = () => (collect(), process.memoryUsage().heapUsed)

const key = (n: number) => `k${n.toString(36)}`
const row = (n: number) =>
  JSON.stringify({ id: n, name: `user ${n}`, email: `${n}@example.com`, score: n / 7, tags: ["a"] })
const listOf = (item: (n: number) => string, count = 30_000) =>
  Buffer.from(`{"content":[${Array.from({ length: count }, (_, n) => item(n)).join()}]}`).toString()

test.each<[string, (n: number) => string, number?]>([
  ["empty objects", () => "{}"],
  ["nested lists", () => "[[[[]]]]"],
  ["keys that never repeat", (n) => `{"${key(n)}":0}`],
  [
    "a new key after many known ones",
    (n) =>
      `{${"abcdefghijklmnop"
        .split("")
        .map((name) => `"${name}":0`)
        .join()},"${key(n)}":0}`
  ],
  ["objects with many keys", () => `{${Array.from({ length: 130 }, (_, n) => `"${key(n)}":0`).join()}}`, 1000],
  ["keys that are numbers", () => `{"34":0}`],
  ["numbers that keep their digits", () => `{"a":1.0}`],
  ["text with one wide character", (n) => `"${"x".repeat(200)}${n}\\u20ac"`],
  ["rows", row]
])("%s take no more of the heap than they are weighed at", (_, item, count) => {
  const text = listOf(item, count)
  const before = heap()
  const value = Verbatim.parse(text)
  expect(heap() - before).toBeLessThan(Weight.ofMessage(text, true, 256) - Weight.ofText(text))
  expect(value).toHaveProperty("content")
})

test("an image weighs twice its length, and a table under five times", () => {
  const [image, table] = [JSON.stringify({ data: "x".repeat(1e6) }), listOf(row)]
  expect(Weight.ofMessage(image, false, 256) / image.length).toBeCloseTo(2)
  expect(Weight.ofMessage(table, false, 256) / table.length).toBeLessThan(5)
})

test("a detached value keeps its digits, and lets go of its message", () => {
  const before = heap()
  const kept = Array.from({ length: 20 }, (_, n) => {
    const { small } = Verbatim.parse(`{"small":{"a long enough key":1.0},"large":"${"x".repeat(1e6)}${n}"}`) as {
      small: object
    }
    return Verbatim.detached(small)
  })
  expect(heap() - before).toBeLessThan(5e6)
  expect(Verbatim.stringify(kept[0])).toBe(`{"a long enough key":1.0}`)
})
