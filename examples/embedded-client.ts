// A client of both eras from `mcp-negotiate/machines` alone. Its host answers at once, so it needs no event loop.
import { Agreement, Evidence, JsonRpc, Revision, Translate, Wording } from "mcp-negotiate/machines"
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

export const connect = (host: Host, settings?: Agreement.Settings) => {
  const send = makeSend(host)
  const timers = new Map<Agreement.Timer, number>()
  let state = Agreement.initial({ ...settings, traits: { kind: host.kind } })
  let now = 0

  /** When nothing else is left to happen, time jumps to the next timer. */
  const nextTimer = (): Agreement.Event => {
    const [next] = [...timers].sort((a, b) => a[1] - b[1])
    if (next === undefined) throw new Error("The server did not answer.")
    timers.delete(next[0])
    now = next[1]
    return { _tag: "Timer", timer: next[0] }
  }

  /** Runs the machine until the call ends. It negotiates, retries and sends controls as it needs to. */
  const run = (wish: Agreement.Wish, params?: JsonObject) => {
    const call = state.nextRef
    const events: Array<Agreement.Event> = [{ _tag: "Request", call, wish }]
    for (;;) {
      const step = Agreement.step(state, events.shift() ?? nextTimer())
      state = step.state
      for (const command of step.commands) {
        if (command._tag === "StartTimer") timers.set(command.timer, now + command.ms)
        if (command._tag === "StopTimer") timers.delete(command.timer)
        if (command._tag === "Relist") events.push({ _tag: "Relisted", call })
        if (command._tag === "Send") {
          const { answer, session } = send(command.method, command.call === call ? params : undefined, command.terms)
          if (answer) events.push({ _tag: "Answer", ref: command.ref, answer, session })
        }
      }
      const end = step.commands.find((command) => command._tag === "Deliver" || command._tag === "Fail")
      if (end !== undefined) return end
    }
  }

  const request = (method: string, params?: JsonObject): Pick<Answer, "result" | "error"> => {
    const end = run({ method }, params)
    if (end._tag === "Deliver") return { result: end.result }
    if (end.failure._tag === "RpcError") return { error: Translate.error(method, end.failure, Revision.newest) }
    throw new Error(end.failure.message)
  }

  const opened = run({})
  if (opened._tag === "Fail") throw new Error(opened.failure.message)
  return { version: opened.agreed.terms.revision.version, request }
}
