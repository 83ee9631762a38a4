/** The command with which a user logs in to a server. */
import type { Login } from "./Login.ts"

/** As one word of a shell's. A scope is the server's text, and the user will paste this. */
const word = (text: string): string => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`)

/** The URL's query may hold a credential, so the user is asked to put it back. */
export const toLogIn = (
  { origin, pathname, search }: URL,
  scopes: ReadonlyArray<string> = [],
  earlier?: Login
): string => {
  const robot =
    earlier?.grant === "client_credentials" ? `--client-credentials --client-id ${word(earlier.client.id)} ` : ""
  const scope = scopes.length === 0 ? "" : `--scope ${word(scopes.join(" ").slice(0, 2000))} `
  const command = `mcp-negotiate login ${robot}${scope}${word(origin + pathname + (search && "?…"))}`
  return `To log in with OAuth, run \`${command}\`${search && ", with the URL's query in place of the dots"}.`
}
