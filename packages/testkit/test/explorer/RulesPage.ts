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

These rules decide which version is spoken, whether a request is sent again, and whether a server takes a message on.
Within a table, the first rule that applies decides. A dagger marks a [field rule](#field-rules), and the
[glossary](architecture.md#glossary) explains the terms. The check of \`Mcp-Param-*\` headers is not among them, because
it needs the tool's schema.

A client's traces name the rules that found the era and that judged a call's answer. A server's spans and metrics name
the \`accept\` or \`session\` rule of each message.

## Client: the connection

\`Agreement\` holds the verdict, the session and the calls in flight. It asks the next two machines, and acts on what
they find.

### A call that is ready to go

${prefixed(Agreement, "send")}

### A call whose answer has been judged

${prefixed(Agreement, "answer")}

### A control that gets no answer

${prefixed(Agreement, "control")}

### The calls in flight when a negotiation ends

When a negotiation starts while calls are out on a stream under a guess, their control is sent ahead of the probe. After
a handshake the server might serve what it refused before.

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

The probe timeout is 3 s and the deadline 120 s. On HTTP a silent probe's wait doubles with each of 3 retries, and
\`initialize\` gets ten probe timeouts. Other retries wait for \`Retry-After\`, or else 0.25, 0.5 and 1 s.

${prefixed(Detection, "timer")}

### The stream closes

${prefixed(Detection, "closed")}

### A reply is garbled

${prefixed(Detection, "stream")}

## Client: the answer to a call

The rules down to \`call.modern-refusal\` take any answer. Those from \`call.unreachable\` to \`call.refused\` take an
answer with [proof that the request did not run](client.md#a-request-runs-at-most-once), and only they can send it again.
The rest take an answer without proof.

${table(Call.rules)}

## Client: getting new credentials

These rules judge each answer before any other machine hears it, if the transport's
[credentials can be renewed](authorization.md#after-a-refusal). They too send a request again only on proof.

${table(Renewal.rules)}

## Client: opening an event stream again

${table(Resumption.rules)}

## Server: an HTTP request

${table(HttpAdmission.rules)}

## Server: a frame

A frame is one line of a stream or the body of one POST. On a stream, statuses go unused, and a notification or a
well-formed response is refused in silence.

${prefixed(Admission, "frame")}

## Server: accepting a version

A message is modern if its \`_meta\` names a version, or if it has no session, is not \`initialize\`, and its header names
a modern one. The rules down to \`accept.modern\` judge modern messages, and the rest judge legacy ones.

${table(Acceptance.rules)}

## Server: a legacy session

${diagram("none", reportOf("session"))}

The rules down to \`session.header.malformed\` admit a message. The rest then judge it.

${table(Session.rules)}

## Server: taking on work

These judge a message that acceptance and the session rules have passed.

### A request

${prefixed(Admission, "request")}

### A notification

${prefixed(Admission, "notification")}

### The session that initialize asks for

${prefixed(Admission, "handshake")}

### A session store that is down

${prefixed(Admission, "outage")}

### More memory for a client

These are asked for each thing that a server [would hold](deployment.md#the-memory-budget).

${prefixed(Admission, "memory")}

## Field rules

These depart from the specification, or fill a gap in it, because of what real peers do.

| Rule | Reason |
|---|---|
${[Agreement, Detection, Call, Renewal, Resumption, Acceptance, Session, Admission, HttpAdmission]
  .flatMap(({ rules }) => rules.filter(({ field }) => field).map(({ id, field }) => `| \`${id}\` | ${field} |`))
  .join("\n")}

One more concerns no machine: a verdict is kept for an origin and a path, where the specification has the origin alone,
because gateways host several servers on one origin.

## How they are checked

The testkit's \`Explorer\` walks every state that each machine can reach over a finite alphabet of events, in every mode
and on every kind of transport, with late, repeated and reordered events. It checks the safety laws on each transition,
and that every run reaches a verdict or an error without needing the deadline. \`npm test\` runs the whole walk.

\`Agreement\` is walked with two calls that overlap in every order, while processes exit, sessions are lost and callers
give up. It has a smaller alphabet and five settings, as the two machines inside it have walks of their own.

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
