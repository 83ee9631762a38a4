/** Keeps credentials out of a transcript. Unlike a message, it must still replay, so settings are left in it. */
import * as Effect from "effect/Effect"
import type { Credentials, Headers, HttpReply, Transport } from "mcp-negotiate"
// It is no part of the library's API, and lies at this place both in a checkout and once installed.
import * as Concealment from "../../../core/dist/client/Concealment.js"
import * as Secrets from "./Secrets.ts"
import type { Target } from "./Target.ts"

type Named = readonly [name: string, value: string | undefined]

const isSecretName = (name: string): boolean =>
  Concealment.secretName.test(name.replaceAll(/author(?!i[sz])/gi, "")) || /_(pat|pass|pwd)$/i.test(name)

/** A replay needs its versions and media types, whatever else has the same value. */
const isProtocol = (word: string): boolean => /^(\d{4}-\d\d-\d\d|application\/json|text\/event-stream)$/.test(word)

const isPlain = (word: string): boolean => /^([a-z]{1,15}|\d{1,15})$/.test(word)

/** A long run with letters and digits in it, or a UUID. Paths and the names of packages and models have neither. */
const looksRandom = (word: string): boolean =>
  /^[\w+=.~-]+$/.test(word) &&
  (/^[\da-f-]{36}$/i.test(word) || word.split(/[.-]/).some((run) => run.length >= 16 && /\d[a-z]|[a-z]\d/i.test(run)))

/** A server may repeat a value whole, or one word of it, or what follows `name=`. A JSON value is only its words. */
const partsOf = (value = ""): ReadonlyArray<string> =>
  [...(/^\s*[{[]/.test(value) ? [] : [value]), ...Concealment.wordsOf(value)]
    .flatMap((word) => [word, word.replace(/^[\w.-]+=/, "")])
    .filter((word) => word.length >= Concealment.shortest && !isProtocol(word))

/** What is sent to a server is there to let us in, unless it is plainly a setting. */
const inSent = ([name, value]: Named): ReadonlyArray<string> =>
  partsOf(value).filter((word) => isSecretName(name) || !isPlain(word))

const inUrl = ({ password, pathname, searchParams }: URL): ReadonlyArray<string> => [
  ...partsOf(password),
  ...partsOf(new URLSearchParams(`=${password.replaceAll("+", "%2B")}`).get("") ?? ""),
  ...pathname.split("/").filter(looksRandom),
  ...[...searchParams].flatMap(inSent)
]

/** What a process is given is mostly settings, so a credential must show itself by its name or its shape. */
const inGiven = ([name, value]: Named): ReadonlyArray<string> =>
  partsOf(value).flatMap((word) => [
    ...(isSecretName(name) || looksRandom(word) ? [word] : []),
    ...(word.includes("://") && URL.canParse(word) ? inUrl(new URL(word)) : [])
  ])

const inTarget = (target: Target): ReadonlyArray<string> =>
  "url" in target
    ? [...inUrl(target.url), ...Object.entries(target.headers).flatMap(inSent), ...partsOf(target.login?.clientSecret)]
    : [
        ...Object.entries({ ...process.env, ...target.env }).flatMap(inGiven),
        ...Secrets.secretsAmong(target.args).flatMap((value) => partsOf(value)),
        ...target.args.flatMap((arg) => inGiven([/^([\w-]+): /.exec(arg)?.[1] ?? "", arg]))
      ]

/** What a server hands to one client, by name. */
const issuedIn = ({ "set-cookie": cookies = "", "mcp-session-id": session = "" }: Headers): ReadonlyArray<Named> => [
  ...[...cookies.matchAll(/(?:^|, )([^\s;,=]+)=([^;,]*)/g)].map(([, name = "", value]): Named => [name, value]),
  // A log gives a session id its alias only where it is spelt as in the header, and not where it is escaped.
  ...(/[^\w-]/.test(session) ? [["mcp-session-id", session] as const] : [])
]

/** As many as a client's jar holds, and the session. */
const mostIssued = 51

/** The endpoint of HTTP+SSE is known to its transport alone, so its session is found by its name. */
const sseSession = /\b(session_?id=)[\w.~%-]{8,}/gi

/** A secret that holds another must be struck first. */
const longestFirst = (words: ReadonlyArray<string>): ReadonlyArray<string> =>
  [...new Set(words)].sort((one, other) => other.length - one.length)

const keep = (target: Target) => {
  const given = inTarget(target)
  const { know, text } = Concealment.make()
  let latest: Credentials.Grant | undefined
  know(longestFirst(given))
  return {
    text,
    isGranted: (): boolean => Object.keys(latest?.headers ?? {}).length > 0,
    learn: (grant: Credentials.Grant): Credentials.Grant => {
      if (grant !== latest) know(longestFirst([...given, ...Object.entries(grant.headers).flatMap(inSent)]))
      return (latest = grant)
    }
  }
}

/** A bridge's connections share their grants, so one may be answered under a token that another has obtained. */
const kept = new WeakMap<Target, ReturnType<typeof keep>>()

export interface Redaction {
  /** The same transport, from which it learns of tokens and cookies as they come. */
  readonly transport: Transport
  readonly hide: (text: string) => string
  /** Whether the transport's latest grant has any headers. */
  readonly isGranted: () => boolean
}

export const make = (transport: Transport, target: Target): Redaction => {
  const shared = kept.get(target) ?? keep(target)
  kept.set(target, shared)
  const own = Concealment.make()
  let issued: ReadonlyArray<Named> = []
  const hear = (reply: HttpReply): HttpReply => {
    const fresh = issuedIn(reply.headers)
    if (fresh.length === 0) return reply
    issued = [...new Map([...issued, ...fresh])].slice(-mostIssued)
    own.know(longestFirst(issued.flatMap(inSent)))
    return reply
  }

  const watched = <T extends Transport>(inner: T): T => {
    const { renewable } = inner
    const learning: Credentials.Credentials | undefined = renewable && {
      ...renewable,
      current: Effect.map(renewable.current, shared.learn),
      renew: (stale, refusal) => Effect.map(renewable.renew(stale, refusal), shared.learn)
    }
    return { ...inner, renewable: learning }
  }

  return {
    transport:
      transport.kind === "stream"
        ? watched(transport)
        : {
            ...watched(transport),
            fallback: transport.fallback && watched(transport.fallback),
            exchange: (request) => Effect.map(transport.exchange(request), hear)
          },
    hide: (text) => own.text(shared.text(text)).replace(sseSession, "$1[hidden]"),
    isGranted: shared.isGranted
  }
}
