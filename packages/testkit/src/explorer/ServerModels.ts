/** Acceptance and the legacy session, over every mix of a message's version, method, headers, session and caller. */
import type { Headers, JsonObject, JsonRpc } from "mcp-negotiate"
import { Acceptance, Revision, Session } from "mcp-negotiate/machines"
import { future, legacy, modern, older } from "./Alphabet.ts"
import type { Model } from "./Walk.ts"

const versions = [undefined, modern, legacy, older, future, "foobar", ""]
const headerValues = [...versions, `${legacy}, ${legacy}`, `${modern}, ${modern}`, `${legacy}, ${older}`]

/** A header as it reads once equal copies count as one. */
const single = (header: string | undefined): string | undefined =>
  header === undefined ? undefined : [...new Set(header.split(", "))].join(", ")

interface Message {
  readonly message: JsonRpc.Request | JsonRpc.Notification
  readonly headers: Headers | undefined
  readonly named: string | undefined
}

const bodies: ReadonlyArray<readonly [string, JsonObject]> = [
  ["server/discover", {}],
  ["tools/call", { name: "echo" }],
  ["ping", {}],
  ...versions.map((protocolVersion) => ["initialize", { protocolVersion }] as const)
]

const headerSets = (method: string): ReadonlyArray<Headers | undefined> => [
  undefined,
  ...headerValues.flatMap((version) =>
    [
      { "mcp-method": method, "mcp-name": "echo" },
      { "mcp-method": method, "mcp-name": "=?base64?ZWNobw==?=", "mcp-session-id": "s" },
      { "mcp-method": method, "mcp-name": "other" },
      { "mcp-method": "other", "mcp-name": "echo" },
      {}
    ].map((rest) => ({ "mcp-protocol-version": version, ...rest }))
  )
]

const messages = (): ReadonlyArray<Message> =>
  bodies.flatMap(([method, body]) =>
    versions.flatMap((named) =>
      [{}, undefined].flatMap((capabilities) =>
        [{ id: 1 }, {}].flatMap((id) => {
          const _meta = {
            "io.modelcontextprotocol/protocolVersion": named,
            "io.modelcontextprotocol/clientCapabilities": capabilities
          }
          const message = { jsonrpc: "2.0", ...id, method, params: { ...body, _meta } } as const
          return headerSets(method).map((headers) => ({ message, headers, named }))
        })
      )
    )
  )

export const acceptance = (step: typeof Acceptance.step): Model<Acceptance.Config, Message> => ({
  starts: [
    ...(["dual", "modern", "legacy"] as const).map((era) => ({ era })),
    { revisions: [future, legacy] },
    { revisions: [future] }
  ].map((setting) => ({ setting, node: Acceptance.configure(setting) })),
  events: messages,
  next: (config, { message, headers, named }) => {
    const { command, decision } = step(config, message, headers)
    const error = command._tag === "Refuse" ? command.error : undefined
    const ours = Revision.versions(config.modern)
    const isRequest = "id" in message
    const mirrored =
      headers === undefined ||
      (single(headers["mcp-protocol-version"]) === named &&
        headers["mcp-method"] === message.method &&
        (message.method !== "tools/call" || ["echo", "=?base64?ZWNobw==?="].includes(headers["mcp-name"] ?? "")))
    const isHandshake = isRequest && message.method === "initialize" && named === undefined
    const offer = message.params?.protocolVersion
    const refused = error?.code === -32022 ? (error.data as { supported: Array<string>; requested: string }) : undefined
    const isBehind = refused?.requested === modern && !ours.includes(modern)
    const laws = {
      "legacy versions are listed to a client that is behind every modern one, and to no other":
        refused === undefined ||
        refused.supported.join() === [...ours, ...(isBehind ? Revision.versions(config.legacy) : [])].join(),
      "a modern request is served only at the version that it names":
        command._tag !== "Modern" || !isRequest || (command.revision.version === named && ours.includes(named)),
      "header equals body": command._tag !== "Modern" || !isRequest || mirrored,
      "a message that names a version is never served as legacy":
        named === undefined || command._tag === "Modern" || command._tag === "Refuse",
      "initialize gets its offer if we speak it, and never a modern version":
        command._tag !== "Initialize" ||
        (command.revision.era === "legacy" &&
          (command.revision.version === offer || !config.legacy.some(({ version }) => version === offer))),
      "a server with a legacy version accepts every offer, whatever its headers":
        !isHandshake || config.legacy.length === 0 || offer === undefined || command._tag === "Initialize",
      "a legacy-only server gives no modern error":
        ours.length > 0 || ![-32020, -32021, -32022].includes(error?.code ?? 0),
      "a refusal names the versions":
        !(error?.code === -32022 || (isHandshake && config.legacy.length === 0)) ||
        ours.every((version) => error?.message.includes(version) && JSON.stringify(error.data).includes(version))
    }
    return { node: config, rules: [decision.rule], laws }
  },
  key: () => "",
  name: () => "ready"
})

interface Node {
  readonly config: Session.Config
  readonly onHttp: boolean
  readonly state: Session.State
  readonly warnings: number
}

/** A legacy message, or what acceptance and the store do around the machine. */
type Input = Session.Event | { readonly kind: "initialize"; readonly version: string } | { readonly kind: "end" }

const contents: ReadonlyArray<Pick<Session.Event, "kind" | "method" | "params">> = [
  { kind: "batch" },
  { kind: "other" },
  ...["ping", "tools/call", "server/discover", "resources/subscribe", "logging/setLevel"].map(
    (method) => ({ kind: "request", method }) as const
  ),
  ...["resources/subscribe", "resources/unsubscribe"].map(
    (method) => ({ kind: "request", method, params: { uri: "a:b" } }) as const
  ),
  { kind: "request", method: "logging/setLevel", params: { level: "error" } }
]

const sessionEvents = ({ onHttp }: Node): ReadonlyArray<Input> => [
  ...[legacy, older].map((version) => ({ kind: "initialize", version }) as const),
  { kind: "end" },
  ...(onHttp
    ? contents.flatMap((content) =>
        headerValues.flatMap((version) =>
          [
            ["s", "owner"],
            ["s", "other"],
            [undefined, "owner"]
          ].map(([id, caller]) => ({
            ...content,
            caller,
            headers: { "mcp-protocol-version": version, "mcp-session-id": id }
          }))
        )
      )
    : contents)
]

export const session = (step: typeof Session.step): Model<Node, Input> => ({
  starts: [
    { onHttp: false, stateless: false },
    { onHttp: true, stateless: false },
    { onHttp: true, stateless: true }
  ].map((setting) => ({
    setting,
    node: {
      config: { ...Acceptance.configure(), stateless: setting.stateless, limits: { sessionBytes: 4096 } },
      onHttp: setting.onHttp,
      state: undefined,
      warnings: 0
    }
  })),
  events: sessionEvents,
  next: (before, event) => {
    const { config, onHttp } = before
    if (event.kind === "end")
      return {
        node: { ...before, state: undefined, warnings: 0 },
        rules: before.state ? ["delete or expiry"] : [],
        laws: {}
      }
    if (event.kind === "initialize") {
      const opened = Session.open(config, event.version, { caller: onHttp ? "owner" : undefined })
      const state = "_tag" in opened || config.stateless ? undefined : opened
      return { node: { ...before, state, warnings: 0 }, rules: state && !before.state ? ["initialize"] : [], laws: {} }
    }
    const { state, command, decisions, warning } = step(config, before.state, event)
    const warnings = before.warnings + (warning === undefined ? 0 : 1)
    const header = single(event.headers?.["mcp-protocol-version"])
    const isOwn =
      before.state !== undefined &&
      (!onHttp || (event.caller === "owner" && event.headers?.["mcp-session-id"] !== undefined))
    const isGoodHeader = header === undefined || header === legacy || header === older
    const reason = /^\d{4}-\d\d-\d\d$/.test(header ?? "") ? "unsupported" : "malformed"
    const laws = {
      "a session is served its negotiated version, and keeps it":
        state?.version === before.state?.version &&
        (command._tag !== "Serve" || state === undefined || command.revision.version === state.version),
      "only ping is answered outside one's own session":
        command._tag === "Refuse" || isOwn || config.stateless || (!onHttp && event.method === "ping"),
      "a stranger changes nothing": isOwn || state === before.state,
      "a bad header is refused, and malformed is told from unsupported":
        isGoodHeader ||
        !(isOwn || config.stateless) ||
        (command._tag === "Refuse" && command.status === 400 && JSON.stringify(command.error.data).includes(reason)),
      "a missing or supported header is accepted":
        !(isOwn && isGoodHeader && event.method === "tools/call") || command._tag === "Serve",
      "a batch is served in 2025-03-26 alone":
        event.kind !== "batch" || command._tag !== "Serve" || command.revision.version === older,
      "a session is warned at most once": warnings <= 1
    }
    return {
      node: { ...before, state, warnings: Math.min(warnings, 2) },
      rules: decisions.map(({ rule }) => rule),
      laws
    }
  },
  key: ({ state, warnings }) => JSON.stringify([state, warnings]),
  name: ({ state }) => (state === undefined ? "none" : state.warned ? "warned" : "open")
})
