/** The options that say how a listener behaves on HTTP, and the limits of a command that is a server. */
import { defaultLimits, type HttpOptions, type Limits } from "mcp-negotiate"
import * as Arguments from "./Arguments.ts"

const { show, UsageError } = Arguments

export const httpFlags = {
  path: { value: "PATH", help: "Serve at this path (default /mcp)" },
  cors: { value: "ORIGIN", repeatable: true, help: "Let this origin's pages call, or * for all; may be repeated" },
  "allowed-host": {
    value: "NAME",
    repeatable: true,
    help: "Answer only under this name and loopback; may be repeated"
  },
  sse: { help: "Also host the deprecated HTTP+SSE transport" },
  stateless: { help: "Serve legacy clients without sessions" }
} satisfies Arguments.Flags

export const limitFlags = {
  limit: { value: "NAME=VALUE", repeatable: true, help: "Set a limit, such as messageBytes=1000000; may be repeated" }
} satisfies Arguments.Flags

export const isTaken = (path: string): boolean => /^\/(healthz|metrics)\/?$/.test(path)

const pathOf = (typed: string | undefined): string | undefined => {
  if (typed === undefined) return undefined
  if (/[?#\\]|:\//.test(typed)) throw new UsageError(`--path must be a path such as /mcp, not ${show(typed)}.`)
  const { pathname } = new URL(`http://localhost/${typed.replace(/^\/+/, "")}`)
  if (isTaken(pathname)) throw new UsageError(`--path cannot be ${pathname}, which is taken.`)
  return pathname
}

/** The values of an option that may be repeated or be a list. A `*` among them stands for all. */
const listOf = (
  { options }: Arguments.Arguments,
  name: string,
  read: (word: string) => string
): ReadonlyArray<string> | "any" | undefined => {
  const words = options.get(name)?.flatMap((value) => value.match(/[^\s,]+/g) ?? [value])
  return words?.some((word) => word === "*" || word === "any") ? "any" : words?.map(read)
}

const urlOf = (text: string): URL | undefined => {
  const url = URL.canParse(text) ? new URL(text) : undefined
  return url?.host && !url.host.includes("*") ? url : undefined
}

const originOf = (word: string): string => {
  const url = urlOf(word)
  // `origin` is "null" for the schemes of editors and browser extensions.
  if (url !== undefined) return `${url.protocol}//${url.host}`
  throw new UsageError(`--cors needs one whole origin, such as https://app.example.com, or *. It got ${show(word)}.`)
}

const hostOf = (word: string): string => {
  const url = urlOf(
    word.includes("://") ? word : `http://${/^[\da-f]*:[\da-f]*:[\da-f:.]*$/i.test(word) ? `[${word}]` : word}`
  )
  if (url !== undefined) return url.hostname
  throw new UsageError(`--allowed-host needs one whole name, such as mcp.example.com, or *. It got ${show(word)}.`)
}

/** `bound` is the host that is listened on, whose URL must go on working. Throws `UsageError`. */
export const httpOf = (args: Arguments.Arguments, bound: string): HttpOptions => {
  const hosts = listOf(args, "allowed-host", hostOf)
  return {
    path: pathOf(Arguments.text(args, "path")),
    cors: listOf(args, "cors", originOf),
    allowedHosts: typeof hosts === "object" ? [...hosts, hostOf(bound), "localhost", "127.0.0.1", "[::1]"] : hosts,
    sse: args.options.has("sse") || undefined,
    stateless: args.options.has("stateless") || undefined
  }
}

const limitNames = [...Object.keys(defaultLimits), "memoryBytes"]

/** Reads `--limit`. Throws `UsageError`. */
export const limitsOf = ({ options }: Arguments.Arguments): Partial<Limits> => {
  const limits: Record<string, number> = {}
  for (const pair of options.get("limit") ?? []) {
    const [, typed = "", value = ""] = /^\s*([^=]*?)\s*(?:=\s*(.*?)\s*)?$/s.exec(pair) ?? []
    const name = limitNames.find((name) => name.toLowerCase() === typed.replaceAll(/[-_]/g, "").toLowerCase())
    if (name === undefined) {
      throw new UsageError(`--limit needs NAME=VALUE, and ${show(typed)} is none of ${limitNames.join(", ")}.`)
    }
    const number = /^\d[\d_]*$/.test(value) ? Number(value.replaceAll("_", "")) : 0
    if (!Number.isSafeInteger(number) || number === 0) {
      const unit = name.endsWith("Bytes") ? " of bytes" : name.endsWith("Ms") ? " of milliseconds" : ""
      throw new UsageError(`--limit ${name} must be a whole number${unit} above zero, in digits, not ${show(value)}.`)
    }
    if ((limits[name] ??= number) !== number)
      throw new UsageError(`--limit ${name} is given twice, with different values.`)
  }
  return limits
}
