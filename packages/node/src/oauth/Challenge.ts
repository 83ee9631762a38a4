/** What a `WWW-Authenticate` header asks for. `oauth4webapi` keeps its parser to itself, and refuses unquoted URLs. */
import { scopesIn } from "./Login.ts"

export interface Challenge {
  readonly scopes: ReadonlyArray<string>
  /** Where the server says that its protected resource metadata is. */
  readonly metadata: string | undefined
}

/** A scheme, or a parameter with its value. */
const part = /([\w!#$%&'*+.^`|~-]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?/g

/** Reads the Bearer challenge among any others. */
export const parse = (header = ""): Challenge => {
  const parameters = new Map<string, string>()
  let scheme = "bearer"
  for (const [, name = "", quoted, bare] of header.matchAll(part)) {
    const value = quoted?.replaceAll(/\\(.)/g, "$1") ?? bare
    if (value === undefined) scheme = name.toLowerCase()
    else if (scheme === "bearer") parameters.set(name.toLowerCase(), value)
  }
  return { scopes: scopesIn(parameters.get("scope")), metadata: parameters.get("resource_metadata") }
}
