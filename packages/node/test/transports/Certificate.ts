/** Makes X.509 certificates, for which Node has no API. */
import { generateKeyPairSync, sign, X509Certificate } from "node:crypto"

export interface Certificate {
  readonly name: string
  readonly key: string
  readonly cert: string
}

const der = (tag: number, ...parts: Array<Buffer>) => {
  const body = Buffer.concat(parts)
  const { length } = body
  const size = length < 128 ? [length] : length < 256 ? [0x81, length] : [0x82, length >> 8, length & 255]
  return Buffer.concat([Buffer.from([tag, ...size]), body])
}
const sequence = (...parts: Array<Buffer>) => der(0x30, ...parts)
const hex = (tag: number, digits: string) => der(tag, Buffer.from(digits, "hex"))
const commonName = (name: string) => sequence(der(0x31, sequence(hex(6, "550403"), der(12, Buffer.from(name)))))
const ecdsaWithSha256 = sequence(hex(6, "2a8648ce3d040302"))
const isAuthority = sequence(hex(6, "551d13"), der(4, sequence(hex(1, "ff"))))
const hostName = (name: string) => sequence(hex(6, "551d11"), der(4, sequence(der(0x82, Buffer.from(name)))))

/** Self-signed unless it has an `issuer`. */
export const certificate = (name: string, issuer?: Certificate, lastYear = 2999): Certificate => {
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" })
  const key = privateKey.export({ type: "pkcs8", format: "pem" }).toString()
  const signed = sequence(
    der(0xa0, hex(2, "02")),
    hex(2, "01"),
    ecdsaWithSha256,
    commonName(issuer?.name ?? name),
    sequence(...[2000, lastYear].map((year) => der(0x18, Buffer.from(`${year}0101000000Z`)))),
    commonName(name),
    publicKey.export({ type: "spki", format: "der" }),
    der(0xa3, sequence(hostName(name), ...(issuer ? [] : [isAuthority])))
  )
  const signature = der(3, Buffer.from([0]), sign("sha256", signed, issuer?.key ?? key))
  return { name, key, cert: new X509Certificate(sequence(signed, ecdsaWithSha256, signature)).toString() }
}
