// Prints docs/rules.md from the machines' rule tables and from what the explorer saw them do.
import {
  Acceptance,
  Admission,
  Agreement,
  Call,
  Detection,
  HttpAdmission,
  Renewal,
  Resumption,
  Session
} from "mcp-negotiate/machines"

const link = (spec) =>
  `[${spec.split("/").at(-1).split("#")[0]}](https://modelcontextprotocol.io/specification/${spec})`

const table = (rules) =>
  [
    "| Rule | Given | Outcome | Specification |",
    "|---|---|---|---|",
    ...rules.map(
      ({ id, given, outcome, spec, field }) =>
        `| \`${id}\`${field ? " †" : ""} | ${given} | ${outcome} | ${link(spec)} |`
    )
  ].join("\n")

const prefixed = (machine, ...prefixes) => table(machine.rules.filter(({ id }) => prefixes.includes(id.split(".")[0])))

/** An arrow carries its rule if it has only one, and otherwise the families of its rules. */
const diagram = (start, { edges }) => {
  const arrows = new Map()
  for (const { from, to, rule } of edges.filter((edge) => edge.from !== edge.to)) {
    arrows.set(`${from} --> ${to}`, [...(arrows.get(`${from} --> ${to}`) ?? []), rule])
  }
  const label = (rules) =>
    (rules.length === 1
      ? rules
      : [...new Set(rules.map((rule) => rule.replace(/\..*/, ".*")))].sort((a, b) => a.localeCompare(b))
    ).join(", ")
  const lines = [...arrows].map(([arrow, rules]) => `  ${arrow}: ${label(rules)}`).sort()
  return ["```mermaid", "stateDiagram-v2", `  [*] --> ${start}`, ...lines, "```"].join("\n")
}

const walked = (name, { states, transitions }) =>
  `| ${name} | ${states.toLocaleString("en")} | ${transitions.toLocaleString("en")} |`

export const rulesPage = (
  reportOf
) => `<!-- Generated from the machines by \`npm run docs:rules\`. Edit the rules, not this page. -->

# The rules

This page lists every rule by which the library chooses a version, sends a request again or accepts a message. Use it to
look up a rule's id. A client's traces name the rules that found the era and that judged a call's answer. A server's spans
and metrics name the \`accept\` or \`session\` rule of each message.

In each table, "Given" is a rule's condition and "Outcome" is what then happens. The first rule that applies decides. A
dagger (†) marks a [field rule](#field-rules), which exists because of how real peers behave.

The tables use a few words of this project's own. The [glossary](architecture.md#glossary) has the full list.

- A *probe* is the \`server/discover\` request with which a client finds a server's era.
- A *verdict* is the version that a negotiation settled on. It is a *guess* until an answer has confirmed it.
- A message's *terms* are the revision and the session under which it is sent.
- A *bare* answer is not a JSON-RPC response with the request's id, so no handler wrote it.
- A *control* is a harmless request that the client sends to learn whether an error came from a handler.

## Client: the connection

The \`Agreement\` machine holds the verdict, the session and the calls in flight. It asks \`Detection\` to
[find the era](#client-finding-the-era), and asks \`Call\` to [judge each answer](#client-the-answer-to-a-call). These rules
say how it acts on their findings.

### A call that is ready to go

${prefixed(Agreement, "send")}

### A call whose answer has been judged

${prefixed(Agreement, "answer")}

### A control that gets no answer

${prefixed(Agreement, "control")}

### The calls in flight when a negotiation ends

A negotiation can start while calls that were sent under a guess are still unanswered on a stream. The client then sends
their control before it sends the probe. A later control would prove nothing, because after a handshake the server might
serve what it refused before.

${prefixed(Agreement, "negotiated")}

### The end of a stream, a session or the client

${prefixed(Agreement, "end")}

### A session that has been given up

${prefixed(Agreement, "leave")}

## Client: finding the era

${diagram("idle", reportOf("detection"))}

### Opening

${prefixed(Detection, "start")}

### Any answer, before the tables below

${prefixed(Detection, "exchange")}

### The answer to the probe

${prefixed(Detection, "probe")}

### A late answer to a call, while the probe is open

${prefixed(Detection, "overheard")}

### The answer to initialize

${prefixed(Detection, "initialize", "initialized")}

### When the probe and initialize are both open

${prefixed(Detection, "race")}

### No answer

By default, the probe timeout is 3 s and the deadline for a whole negotiation is 120 s. On HTTP, an unanswered probe is
retried 3 times, and the wait doubles each time. \`initialize\` on HTTP may take ten times the probe timeout. Other retries
wait as long as \`Retry-After\` asks. Without that header, they wait 0.25, 0.5 and then 1 s.

${prefixed(Detection, "timer")}

### The stream closes

${prefixed(Detection, "closed")}

### A reply is garbled

${prefixed(Detection, "stream")}

## Client: the answer to a call

This table has three parts. The rules down to \`call.modern-refusal\` apply to any answer. The rules from \`call.unreachable\`
to \`call.refused\` apply to an answer that [proves that the request did not run](negotiation.md#a-request-runs-at-most-once).
Only those rules can send a request again. The remaining rules apply to an answer without such proof.

${table(Call.rules)}

## Client: getting new credentials

These rules apply when the transport's [credentials can be renewed](authorization.md#after-a-refusal). They judge each
answer before any other machine sees it. They send a request again only on proof that it did not run.

${table(Renewal.rules)}

## Client: opening an event stream again

${table(Resumption.rules)}

## Server: an HTTP request

${table(HttpAdmission.rules)}

## Server: a frame

A frame is one line of a stream, or the body of one POST. On a stream, the HTTP statuses below are not used. A stream also
carries no reply when the server refuses a notification or a well-formed response.

${prefixed(Admission, "frame")}

## Server: accepting a version

A message is modern if its \`_meta\` names a version. A message other than \`initialize\` is also modern if it has no session
and its header names a modern version. The rules down to \`accept.modern\` judge modern messages, and the remaining rules
judge legacy messages.

The server also checks \`Mcp-Param-*\` headers. That check is not a rule here, because it needs the tool's schema.

${table(Acceptance.rules)}

## Server: a legacy session

${diagram("none", reportOf("session"))}

A message passes through this table in two stages. The rules down to \`session.header.malformed\` decide whether it is
admitted. The remaining rules then judge an admitted message.

${table(Session.rules)}

## Server: taking on work

These rules judge a message after it has passed the version rules and the session rules above.

### A request

${prefixed(Admission, "request")}

### A notification

${prefixed(Admission, "notification")}

### The session that initialize asks for

${prefixed(Admission, "handshake")}

### A session store that is down

${prefixed(Admission, "outage")}

### More memory for a client

The server applies these rules before it holds anything that counts against its
[memory budget](deployment.md#the-memory-budget).

${prefixed(Admission, "memory")}

## Field rules

These rules depart from the specification, or fill a gap in it, because of what real peers do.

| Rule | Reason |
|---|---|
${[Agreement, Detection, Call, Renewal, Resumption, Acceptance, Session, Admission, HttpAdmission]
  .flatMap(({ rules }) => rules.filter(({ field }) => field).map(({ id, field }) => `| \`${id}\` | ${field} |`))
  .join("\n")}

One more departure belongs to no machine. The specification keeps a verdict for each origin. This library keeps a verdict
for each origin and path, because gateways host several servers on one origin.

## How they are checked

The testkit's \`Explorer\` visits every state that each machine can reach from a fixed, finite set of events. It tries every
mode and every kind of transport, and it includes late, repeated and reordered events. On each transition it checks safety
properties, such as that a request runs at most once. It also checks that every run reaches a verdict or an error without
needing the deadline. \`npm test\` runs the whole exploration.

\`Agreement\` is explored with two calls that overlap in every order, while processes exit, sessions are lost and callers
give up. That exploration uses fewer kinds of event and only five configurations, because \`Detection\` and \`Call\` are
explored separately.

| Machine | States | Transitions |
|---|---|---|
${walked("Agreement", reportOf("agreement"))}
${walked("Detection", reportOf("detection"))}
${walked("Call", reportOf("call"))}
${walked("Renewal", reportOf("renewal"))}
${walked("Resumption", reportOf("resumption"))}
${walked("Acceptance", reportOf("acceptance"))}
${walked("Session", reportOf("session"))}
${walked("Admission", reportOf("admission"))}
${walked("Admission, for memory", reportOf("memory"))}
${walked("HttpAdmission", reportOf("httpAdmission"))}
`
