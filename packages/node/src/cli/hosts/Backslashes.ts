/** Finds a Windows path that was typed with single backslashes, which a parser takes for escapes. */

const stray = "\uffff"

/** JSON5 drops a backslash that starts no escape. This marks it, so that only the entry that holds it is refused. */
export const mark = (json: string): string =>
  json.replaceAll(/\\(["'\\/bfnrt\r\n]|u[\da-fA-F]{4})?/g, (whole, escape?: string) => (escape ? whole : stray))

/** A script or a key may hold tabs and line breaks on purpose, so those count only in what is shaped like a path. */
const signs = [
  new RegExp(String.raw`[${stray}\x08\f]`),
  /^([\w-]+=)?([a-z]:|\.\.?|~|%\w+%|\$\{[\w:]*(folder|root|home|dir|data|profile)\})(\\\P{Cc}*)?\p{Cc}[\p{L}\d]/iu,
  /^\\\w[\w.\\-]*\p{Cc}\w/u,
  /(^|[=/ ])[A-Z]:(\/\P{Cc}*)?[\t\r][\p{L}\d]|[=/][A-Z]:\n\w/u,
  // With line feeds, this would be the shape of a list of files too.
  /^\.?\w[\w\\-]*([\t\r]\w[\w\\-]*)+\.([cm]?[jt]s|json|py|exe|cmd|bat|ps1|jar|env)$/iu
]

/** Whether a parsed value shows that its backslashes were taken for escapes. */
export const wereLost = (value: string): boolean => signs.some((sign) => sign.test(value))

export const advice = String.raw`Double each backslash, as in "C:\\tools\\server.js".`
