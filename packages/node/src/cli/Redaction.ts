/** Keeps credentials out of a transcript. Unlike a message, it must still replay, so settings are left in it. */
import * as Effect from "effect/Effect"
import type { Credentials, Headers, HttpReply, Transport } from "mcp-negotiate"
import { hider, inSent, inTarget, type Named } from "./Secrets.ts"
import type { Target } from "./Target.ts"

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

const keep = (target: Target) => {
  const given = inTarget(target)
  const { know, hide } = hider(given)
  let latest: Credentials.Grant | undefined
  return {
    hide,
    isGranted: (): boolean => Object.keys(latest?.headers ?? {}).length > 0,
    learn: (grant: Credentials.Grant): Credentials.Grant => {
      if (grant !== latest) know([...given, ...Object.entries(grant.headers).flatMap(inSent)])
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
  const own = hider()
  let issued: ReadonlyArray<Named> = []
  const hear = (reply: HttpReply): HttpReply => {
    const fresh = issuedIn(reply.headers)
    if (fresh.length === 0) return reply
    issued = [...new Map([...issued, ...fresh])].slice(-mostIssued)
    own.know(issued.flatMap(inSent))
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
    hide: (text) => own.hide(shared.hide(text)).replace(sseSession, "$1[hidden]"),
    isGranted: shared.isGranted
  }
}
