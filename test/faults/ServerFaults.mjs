/** Mistakes that the authors of servers make, as edits to ours. */
import { replace, ruleBefore } from "./Edit.mjs"

const acceptance = "machines/server/Acceptance.ts"
const session = "machines/server/Session.ts"
const router = "server/Router.ts"

const refusedHeader = `(input) => badHeader(input, "unsupported", "names an unsupported version")`
const servedInSession = "(input) => serve(input, input.session?.version)"

const modern = [
  {
    name: "ignores-a-header-that-differs-from-the-body",
    edits: [replace(acceptance, "if (header !== named) return differs(", "if (header === undefined) return differs(")]
  },
  {
    name: "serves-any-modern-version",
    edits: [
      ruleBefore(
        acceptance,
        "accept.behind",
        "({ revision }) => revision === undefined",
        `({ config }) => ({ _tag: "Modern", revision: config.modern[0] })`
      )
    ]
  },
  {
    name: "leaves-the-supported-list-out-of-a-refusal",
    edits: [replace(acceptance, "supported: Revision.versions(listed),", "")]
  },
  {
    name: "refuses-initialize-without-naming-versions",
    edits: [
      ruleBefore(
        acceptance,
        "accept.modern-only",
        "(input) => isInitialize(input) && input.config.legacy.length === 0",
        `() => refuse(404, Code.MethodNotFound, "Method not found")`
      )
    ]
  },
  {
    name: "stays-modern-after-a-refused-probe",
    edits: [
      replace(
        router,
        "const { command, decision } = Acceptance.step(state.config, message, source.headers)",
        `const config = source.isModern ? { ...state.config, legacy: [] } : state.config
        const { command, decision } = Acceptance.step(config, message, source.headers)
        source.isModern ||= method === "server/discover" && command.error?.code === -32022`
      )
    ]
  }
]

const handshake = [
  {
    name: "checks-an-offer-against-its-modern-list",
    edits: [
      ruleBefore(
        acceptance,
        "accept.echo",
        "(input) => isInitialize(input) && input.config.modern.length > 0",
        `(input) => notServed({ ...input, named: input.params.protocolVersion }, input.config.modern)`
      )
    ]
  },
  {
    name: "agrees-to-any-offer",
    edits: [
      ruleBefore(
        acceptance,
        "accept.counter",
        "isInitialize",
        `({ config, params }) => ({ _tag: "Initialize", revision: { ...config.legacy[0], version: params.protocolVersion } })`
      )
    ]
  },
  {
    name: "answers-every-offer-with-its-newest",
    edits: [
      replace(acceptance, "when: (input) => isInitialize(input) && offered(input) !== undefined,", "when: () => false,")
    ]
  },
  {
    name: "counters-with-its-oldest",
    edits: [replace(acceptance, "revision: config.legacy[0] as Revision.Revision", "revision: config.legacy.at(-1)")]
  },
  {
    name: "refuses-an-offer-instead-of-countering",
    edits: [
      ruleBefore(
        acceptance,
        "accept.counter",
        "isInitialize",
        `({ config }) => refuse(400, Code.InvalidParams, "Unsupported protocol version", { supported: Revision.versions(config.legacy) })`
      )
    ]
  }
]

const header = [
  {
    name: "refuses-initialize-for-an-unknown-header",
    edits: [
      ruleBefore(
        acceptance,
        "accept.echo",
        `(input) => isInitialize(input) && input.header !== undefined &&
          !Revision.versions(input.config.legacy).includes(input.header)`,
        `({ config }) => refuse(400, Code.InvalidRequest, "Unsupported protocol version. Supported: " + speaks(config.legacy))`
      )
    ]
  },
  {
    name: "serves-a-malformed-header",
    edits: [ruleBefore(session, "session.header.malformed", "otherwise", servedInSession)]
  },
  {
    name: "serves-an-unsupported-header",
    edits: [
      ruleBefore(session, "session.header.unsupported", "({ header }) => Revision.isVersion(header)", servedInSession)
    ]
  },
  {
    name: "checks-the-header-against-a-stale-list",
    edits: [ruleBefore(session, "session.header.agrees", `({ header }) => header === "2025-11-25"`, refusedHeader)]
  },
  {
    name: "refuses-a-supported-header-that-was-not-agreed",
    edits: [
      replace(session, "when: ({ config, header }) => rowOf(config, header) !== undefined,", "when: () => false,")
    ]
  },
  {
    name: "refuses-a-missing-header",
    edits: [
      ruleBefore(
        session,
        "session.header.missing",
        "({ event, header }) => event.headers !== undefined && header === undefined",
        `(input) => turnAway(input, 400, Code.InvalidRequest, "The MCP-Protocol-Version header is missing.")`
      )
    ]
  },
  {
    name: "forgets-the-agreed-version-without-a-header",
    edits: [
      replace(
        session,
        "input.session?.version ?? Revision.headerless",
        "input.event.headers === undefined ? input.session?.version : Revision.headerless"
      )
    ]
  }
]

const sessions = [
  {
    name: "answers-an-ended-session-with-400",
    edits: [replace(session, "turnAway(input, 404,", "turnAway(input, 400,")]
  },
  {
    name: "keeps-a-session-after-delete",
    edits: [replace("server/HttpServing.ts", "endSession(state, session)", "Effect.void")]
  },
  {
    name: "answers-a-missing-session-id-with-404",
    edits: [replace(session, "needsSession(input) && input.event.headers?.[Header.session] === undefined", "false")]
  }
]

export const serverFaults = [...modern, ...handshake, ...header, ...sessions]
