// A client of both eras from `mcp-negotiate/machines` alone. Its host answers at once, so it needs no event loop.
import { Call, Detection, Evidence, JsonRpc, Revision, Wording } from "mcp-negotiate/machines"
import type { Answer, Headers, JsonObject } from "mcp-negotiate/machines"

/** What the host provides: a line for a line, or a reply for a POST. */
export type Host =
  | { readonly kind: "stream"; readonly write: (line: string) => string }
  | { readonly kind: "exchange"; readonly post: (body: string, headers: Headers) => Evidence.WholeReply }

const identity = { info: { name: "embedded-client", version: "1.0.0" } }

/** Returns a function that words a message, sends it and reads what comes back. On a stream that may be nothing. */
const makeSend = (host: Host) => {
  let lastId = 0
  return (method: string, params: JsonObject | undefined, terms: Wording.Terms): Partial<Evidence.Contents> => {
    const id = method.startsWith("notifications/") ? undefined : ++lastId
    const message =
      id === undefined
        ? Wording.notification(method, params, terms)
        : method === "initialize"
          ? Wording.initialize(id, terms, identity)
          : Wording.request(id, method, params, terms, identity)
    const text = JSON.stringify(message)
    if (host.kind === "exchange") {
      const reply = host.post(text, Wording.postHeaders(message, terms))
      return Evidence.readReply(reply, { id, session: terms.session }, Date.now())
    }
    const parsed = JsonRpc.parse(host.write(text))
    if (parsed._tag === "Invalid" && parsed.response) return { answer: Evidence.unreadableOf(parsed) }
    return parsed._tag === "Response" ? { answer: Evidence.answerOf(parsed.message, id) } : {}
  }
}

/** Runs `Detection` to its end. When nothing else is left to happen, time jumps to the next timer. */
const negotiate = (config: Detection.Config, send: ReturnType<typeof makeSend>) => {
  const timers = new Map<Detection.Timer, number>()
  const events: Array<Detection.Event> = [{ _tag: "Start" }]
  let state = Detection.initial(config)
  let session: string | undefined
  let now = 0
  const nextTimer = (): Detection.Event => {
    const [timer, due] = [...timers].reduce((soonest, other) => (other[1] < soonest[1] ? other : soonest))
    timers.delete(timer)
    now = due
    return { _tag: "Timer", timer }
  }
  for (;;) {
    const step = Detection.step(state, events.shift() ?? nextTimer())
    state = step.state
    for (const command of step.commands) {
      if (command._tag === "StartTimer") timers.set(command.timer, now + command.ms)
      if (command._tag === "StopTimer") timers.delete(command.timer)
      if (command._tag === "Fail") throw new Error(command.failure.message)
      if (command._tag === "Settle") return { ...command.verdict, session }
      if (command._tag === "Send") {
        const came = send(command.method, undefined, { revision: Revision.find(command.version)!, session })
        if (command.method === "initialize") session = came.session
        if (came.answer) events.push({ _tag: "Answer", ref: command.ref, answer: came.answer })
      }
    }
  }
}

export const connect = (host: Host, settings?: Detection.Settings) => {
  const config = Detection.configure({ ...settings, traits: { kind: host.kind } })
  const send = makeSend(host)
  const { era, version, assumed, session } = negotiate(config, send)

  /** Makes one attempt. Where `Call` would let it try again, it gives up, which is always safe. */
  const request = (method: string, params?: JsonObject): Pick<Answer, "result" | "error"> => {
    const { answer } = send(method, params, { revision: Revision.find(version)!, session })
    if (!answer) throw new Error(`The server did not answer ${method}.`)
    const event = { method, era, version, assumed, inSession: session !== undefined, answer }
    const { command, decision } = Call.step(config, Call.initial, event)
    if (command._tag === "Deliver") return { result: answer.result }
    if (command._tag === "Fail" && command.failure._tag === "RpcError") return { error: answer.error }
    throw new Error(command._tag === "Fail" ? command.failure.message : `Gave up at ${decision.rule}.`)
  }
  return { version, request }
}
