/** The options that say how to be let in at a URL: headers, a command that prints some, and OAuth. */
import type { LoginOptions } from "../oauth/Options.ts"
import * as Arguments from "./Arguments.ts"
import type { HeaderCommand } from "./HeaderCommand.ts"
import * as Variables from "./Variables.ts"

const { UsageError } = Arguments

const secretVariable = "MCP_NEGOTIATE_CLIENT_SECRET"

export const headerFlags = {
  header: {
    value: `"Name: value"`,
    short: "H",
    repeatable: true,
    help: "Send an HTTP header, with ${NAME} read from the environment; may be repeated"
  },
  "header-command": { value: `"COMMAND"`, help: "Run this for a JSON object of headers, first and after each 401" }
} satisfies Arguments.Flags

export const loginFlags = {
  "client-id": { value: "ID", help: `Log in as this client, with any secret in ${secretVariable}` },
  "client-metadata-url": { value: "URL", help: "Log in as the client that this document describes" },
  scope: { value: "SCOPES", repeatable: true, help: "Ask for these scopes in place of the server's choice" },
  "callback-port": { value: "PORT", help: "Take the browser's answer on this loopback port" },
  "client-credentials": { help: "Log in as the client itself, with no browser" }
} satisfies Arguments.Flags

export const flags = {
  ...headerFlags,
  login: { help: "Log in with OAuth when the server asks. The next five options imply it" },
  ...loginFlags
} satisfies Arguments.Flags

export interface Access {
  readonly headers: Readonly<Record<string, string>>
  readonly headerCommand?: HeaderCommand | undefined
  readonly login?: LoginOptions | undefined
}

/** The first of these options that is given, if any is. */
export const given = ({ options }: Arguments.Arguments): string | undefined =>
  Object.keys(flags).find((name) => options.has(name))

export const isHeaderName = (name: string): boolean => /^[\w!#$%&'*+.^`|~-]+$/.test(name)

export const isHeaderValue = (value: string): boolean => !/[^\t -~]/.test(value)

/** No message here repeats what was typed, because a header is most often a credential. */
const headersOf = (lines: ReadonlyArray<string>): Record<string, string> => {
  const headers = new Map<string, string>()
  for (const line of lines) {
    const [, name = "", typed = ""] = /^(.*?)\s*:\s*(.*)$/s.exec(line.trim()) ?? []
    // HTTP allows this in a name, so the header would be sent, and silently ignored.
    if (name.startsWith("'")) {
      throw new UsageError(
        `--header starts with a single quote, which cmd.exe does not remove. Write --header "Name: value".`
      )
    }
    if (!isHeaderName(name)) throw new UsageError(`--header needs a name, a colon and a value: --header "Name: value".`)
    if (!typed) throw new UsageError(`The header ${name} has no value. Quote all of it: --header "${name}: value".`)
    const value = typed.replaceAll(
      Variables.placeholder,
      (whole, inside: string) => Variables.valueOf(inside, `The header ${name}`, process.env)?.trim() ?? whole
    )
    if (!isHeaderValue(value)) {
      throw new UsageError(`The value of the header ${name} holds a line break or a character outside ASCII.`)
    }
    const earlier = headers.get(name.toLowerCase())
    headers.set(name.toLowerCase(), earlier === undefined ? value : `${earlier}, ${value}`)
  }
  return Object.fromEntries(headers)
}

const portOf = (text: string | undefined): number | undefined => {
  if (text === undefined || (/^\d+$/.test(text) && Number(text) <= 65535)) return Number(text) || undefined
  throw new UsageError(`--callback-port must be a port from 1 to 65535, not ${Arguments.show(text)}.`)
}

const scopeOf = (typed: ReadonlyArray<string> | undefined): string | undefined => {
  // A comma may be part of a scope, but nobody means one that ends a word.
  const scope = typed?.join(" ").replaceAll(/,*(\s+|$)/g, " ")
  if (scope === undefined || /^[ !#-[\]-~]+$/.test(scope)) return scope
  throw new UsageError(
    `--scope holds a quote, a backslash or a character outside ASCII. Write it as in --scope "read write".`
  )
}

const loginOf = (args: Arguments.Arguments): LoginOptions | undefined => {
  const secret = process.env[secretVariable]?.trim() || undefined
  // The browser and the header command inherit the environment.
  delete process.env[secretVariable]
  if (!["login", ...Object.keys(loginFlags)].some((name) => args.options.has(name))) return undefined
  const [clientId, clientMetadataUrl] = [Arguments.text(args, "client-id"), Arguments.text(args, "client-metadata-url")]
  const clientCredentials = args.options.has("client-credentials")
  if (clientMetadataUrl !== undefined) {
    if (clientId !== undefined) throw new UsageError("Give --client-id or --client-metadata-url, not both.")
    if (!/^https:\/\/[^/?#]+\/[^?#]/i.test(clientMetadataUrl) || !URL.canParse(clientMetadataUrl)) {
      throw new UsageError("--client-metadata-url must be an https URL with a path.")
    }
  }
  if (clientCredentials && (clientId === undefined || secret === undefined)) {
    throw new UsageError(`--client-credentials needs --client-id, and the client's secret in ${secretVariable}.`)
  }
  return {
    clientId,
    // With no id beside it, it is some other server's.
    clientSecret: clientId && secret,
    clientMetadataUrl,
    clientCredentials,
    scope: scopeOf(args.options.get("scope")),
    callbackPort: portOf(Arguments.text(args, "callback-port"))
  }
}

/** Throws `UsageError`. */
export const parse = (args: Arguments.Arguments): Access => {
  const line = Arguments.text(args, "header-command")
  return {
    headers: headersOf(args.options.get("header") ?? []),
    headerCommand: line === undefined ? undefined : { origin: "--header-command", line },
    login: loginOf(args)
  }
}
