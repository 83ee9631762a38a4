/** The client or server under test: ours, a simulated one, or any other behind a small adapter. */
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { Client, type HttpOptions, Server, type Trace, type Transport } from "mcp-negotiate"
import * as Address from "./Address.ts"
import * as Echo from "./Echo.ts"
import type { Host } from "./Host.ts"
import * as ClientPeer from "./peers/ClientPeer.ts"
import * as ServerPeer from "./peers/ServerPeer.ts"
import { ofEra } from "./Spec.ts"

/** What a scenario asks of a client. */
export interface ClientSettings extends ClientPeer.ClientPeer {
  /** How long silence on a stream may last before the client falls back. */
  readonly probeTimeoutMs: number
  /** The bound on a negotiation. */
  readonly deadlineMs: number
  /** The bound on a request. */
  readonly timeoutMs: number
}

/** A client that has been started. */
export interface Caller {
  /** Calls the tool `echo` with `{ text }`, negotiating first if need be. */
  readonly call: (text: string) => Effect.Effect<unknown, unknown>
  /** Why it chose its version, if it can tell. */
  readonly trace?: Effect.Effect<Trace> | undefined
}

/** A client to test. */
export interface ClientSubject {
  /** Starts a client on the transport in context, until the scope closes. */
  readonly start: (settings: ClientSettings) => Effect.Effect<Caller, unknown, Transport | Scope.Scope>
  /** Set if it has timers that Effect's clock does not drive. */
  readonly realTime?: boolean | undefined
  /** On real time: how many of the simulation's seconds pass in a real one. Default 20. Of two, the lower is used. */
  readonly speed?: number | undefined
}

/** A server to test. It has a tool `echo({ text })`, which calls `onRun` each time that it executes. */
export interface ServerSubject {
  /** Starts a server that speaks the peer's versions, until the scope closes. */
  readonly start: (
    peer: ServerPeer.ServerPeer,
    onRun: (text: string) => void
  ) => Effect.Effect<Host, unknown, Scope.Scope>
  /** Set if it has timers that Effect's clock does not drive. */
  readonly realTime?: boolean | undefined
  /** On real time: how many of the simulation's seconds pass in a real one. Default 20. Of two, the lower is used. */
  readonly speed?: number | undefined
}

/** This library's `Client`, with a scenario's settings and then these. */
export const client = (options: Client.Options = {}): ClientSubject => ({
  start: ({ versions, opening = "discover", probeTimeoutMs, deadlineMs, timeoutMs }) =>
    Client.make({
      revisions: versions,
      ...(opening === "pinned" ? { mode: ofEra(versions, "modern")[0] ?? ofEra(versions, "legacy")[0] } : { opening }),
      probeTimeout: probeTimeoutMs,
      deadline: deadlineMs,
      timeout: timeoutMs,
      ...options
    }).pipe(
      Effect.map((client) => ({
        call: (text) => client.request("tools/call", { name: "echo", arguments: { text } }),
        trace: Effect.map(Effect.forkChild(client.verdict, { startImmediately: true }), (asking) => {
          // Only a verdict that is at hand explains the calls so far.
          const exit = asking.pollUnsafe()
          return exit?._tag === "Success" ? exit.value.trace : []
        })
      }))
    )
})

/**
 * This library's `Server`, with a scenario's versions and then these options. It has no quirks. The tool `echo` is
 * served and listed beside its own tools, in the place of any that has the same name.
 */
export const server = (options: Partial<Server.Options> = {}, http?: HttpOptions): ServerSubject => ({
  start: ({ versions }, onRun) =>
    Effect.map(
      Server.make({
        info: { name: "subject", version: "1" },
        revisions: versions,
        ...options,
        ...Echo.addTo(options, onRun)
      }),
      (server) => ({ accept: server.accept, http: () => server.http(http) })
    )
})

/** A scenario's simulated client, with these quirks too. */
export const simulatedClient = (...quirks: ReadonlyArray<ClientPeer.Quirk>): ClientSubject => ({
  start: (settings) => ClientPeer.make({ ...settings, quirks: [...quirks, ...(settings.quirks ?? [])] })
})

const pathOf = (url: string): string | undefined =>
  URL.canParse(url, Address.endpoint) ? new URL(url, Address.endpoint).pathname : undefined

/** A simulated server has nothing at other paths, such as those of OAuth discovery, unless it redirects to them. */
const onItsPaths = (peer: ServerPeer.ServerPeer, onRun: (text: string) => void): Host => {
  const host = ServerPeer.make(peer, onRun)
  const http: Host["http"] = () => {
    const { limits, handle } = host.http()
    const targets = peer.quirks.flatMap((quirk) => (quirk._tag === "Status" && quirk.headers?.location) || [])
    const paths = [Address.endpoint, ...targets].map(pathOf)
    return {
      limits,
      handle: (request, responder) =>
        paths.includes(pathOf(request.url))
          ? handle(request, responder)
          : Effect.sync(() => responder.reply(404, {}, ""))
    }
  }
  return { accept: host.accept, http }
}

/** A scenario's simulated server, with these quirks too. */
export const simulatedServer = (...quirks: ReadonlyArray<ServerPeer.Quirk>): ServerSubject => ({
  start: (peer, onRun) => Effect.sync(() => onItsPaths({ ...peer, quirks: [...quirks, ...peer.quirks] }, onRun))
})
