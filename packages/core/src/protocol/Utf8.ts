/** Text as UTF-8, with ECMAScript's built-ins alone: an embedded engine has no `TextEncoder` and no `atob`. */

const nonAscii = /[\u0080-\uffff]/

/** Whether text takes more than `bytes` in UTF-8. A UTF-16 unit takes one to three, so most text needs no counting. */
export const exceeds = (text: string, bytes: number): boolean => {
  let spare = bytes - text.length
  let at = 0
  while (spare >= 0) {
    // What follows this point fits even at three bytes a unit.
    const end = Math.min(text.length - Math.floor(spare / 2), at + 16_384)
    if (end <= at) return false
    // A regular expression passes over ASCII faster than a loop does.
    if (!nonAscii.test(text.slice(at, end))) at = end
    for (; at < end; at++) {
      const unit = text.charCodeAt(at)
      if (unit >= 0x80) spare -= unit < 0x800 ? 1 : 2
      // A pair takes four bytes, which its first half has paid for. A lone half becomes U+FFFD, which takes three.
      if (unit >> 10 === 0x36 && text.charCodeAt(at + 1) >> 10 === 0x37) at++
    }
  }
  return true
}

/** JSON can hold half a surrogate pair, which UTF-8 turns into U+FFFD. */
export const wellFormed = (text: string): string => text.replace(/\p{Surrogate}/gu, "\ufffd")

const digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

/** The padded Base64 of a text's UTF-8. */
export const toBase64 = (text: string): string => {
  const escaped = encodeURIComponent(wellFormed(text))
  let [base64, bits, held] = ["", 0, 0]
  for (let at = 0; at < escaped.length; at++) {
    const isEscape = escaped[at] === "%"
    bits = (bits << 8) | (isEscape ? Number.parseInt(escaped.slice(at + 1, at + 3), 16) : escaped.charCodeAt(at))
    if (isEscape) at += 2
    for (held += 8; held >= 6; held -= 6) base64 += digits.charAt((bits >> (held - 6)) & 63)
  }
  return held === 0 ? base64 : base64 + digits.charAt((bits << (6 - held)) & 63) + (held === 2 ? "==" : "=")
}

/** The text that padded Base64 stands for, or undefined if it is broken or is not UTF-8. A leading U+FEFF is kept. */
export const fromBase64 = (base64: string): string | undefined => {
  if (base64.length % 4 !== 0 || !/^[A-Za-z0-9+/]*={0,2}$/.test(base64)) return undefined
  let [escaped, bits, held] = ["", 0, 0]
  for (const digit of base64.replaceAll("=", "")) {
    bits = (bits << 6) | digits.indexOf(digit)
    held += 6
    if (held < 8) continue
    held -= 8
    escaped += `%${((bits >> held) & 0xff).toString(16).padStart(2, "0")}`
  }
  try {
    return decodeURIComponent(escaped)
  } catch {
    return undefined
  }
}
