/** Why a connection failed, in words that hold no credential. Node's own messages may quote a URL or a header. */

/** A failure whose message was written to be shown. */
export class Explained extends Error {}

const trust = "to trust it, set NODE_EXTRA_CA_CERTS to a PEM file with its authority's certificate"
const incurable = "which NODE_EXTRA_CA_CERTS cannot cure"

const certificateFaults: ReadonlyArray<readonly [code: RegExp, fault: string]> = [
  [/^DEPTH_ZERO_SELF_SIGNED_CERT$/, "is self-signed; to trust it, set NODE_EXTRA_CA_CERTS to a PEM file that holds it"],
  [/^SELF_SIGNED_CERT_IN_CHAIN$/, `has an unknown issuer, whose own is self-signed; ${trust}`],
  [/^UNABLE_TO_(VERIFY_LEAF_SIGNATURE|GET_ISSUER_CERT)/, `has an unknown issuer; ${trust}`],
  [/^CERT_HAS_EXPIRED$/, `has expired, ${incurable}`],
  [/^CERT_NOT_YET_VALID$/, `is not valid yet, ${incurable}`],
  [/^ERR_TLS_CERT_ALTNAME_INVALID$/, `is for another host name, ${incurable}`],
  [/^(CERT_|INVALID_(CA|PURPOSE)$)/, "was rejected; NODE_EXTRA_CA_CERTS names the authorities to trust besides Node's"]
]

export const of = (error: unknown): string | undefined => {
  if (error instanceof Explained) return error.message
  const { code } = error as { readonly code?: unknown }
  if (typeof code !== "string") return undefined
  const fault = certificateFaults.find(([pattern]) => pattern.test(code))?.[1]
  return fault === undefined ? code : `${code}: the certificate ${fault}`
}
