import { describe, expect, it } from "vitest"
import { exceeds, fromBase64, toBase64, wellFormed } from "../../src/protocol/Utf8.ts"

const pieces = ["", "a", "%", "\x7f", "\x80", "\u07ff", "\u0800", "\ufeff", "😀", "\ud83d", "\ude00"]
const texts = pieces.flatMap((a) => pieces.flatMap((b) => pieces.map((c) => a + b + c)))

describe("exceeds", () => {
  it("agrees with Node's count at every limit", () => {
    for (const text of texts) {
      const limits = Array.from({ length: 14 }, (_, bytes) => bytes)
      expect(limits.map((bytes) => exceeds(text, bytes))).toEqual(limits.map((n) => Buffer.byteLength(text) > n))
    }
  })

  it.for([16_382, 16_383, 16_384, 100_000])("counts a pair once after %i ASCII characters", (length) => {
    const text = `${"a".repeat(length)}😀${"a".repeat(length)}é`
    const bytes = Buffer.byteLength(text)
    expect([bytes - 1, bytes, Infinity].map((limit) => exceeds(text, limit))).toEqual([true, false, false])
  })
})

describe("Base64", () => {
  it("is written as Node writes it, and read back", () => {
    for (const text of texts) {
      expect(toBase64(text)).toBe(Buffer.from(text).toString("base64"))
      expect(fromBase64(toBase64(text))).toBe(wellFormed(text))
    }
  })

  it.for([
    ["no padding", "QQ"],
    ["too much padding", "Q==="],
    ["padding in the middle", "QQ==QQ=="],
    ["the URL alphabet", "77u_"],
    ["a line break", "QUJD\r\n\r\n"],
    ["a byte that UTF-8 never has", "/w=="],
    ["an overlong form", "wIA="],
    ["a surrogate", "7aCA"],
    ["half a character", "ww=="]
  ] as const)("is refused with %s", ([, base64]) => {
    expect(fromBase64(base64)).toBeUndefined()
  })
})
