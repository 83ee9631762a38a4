/** A transcript read as whole messages, each answer tied to its request. Laws and printers work from this. */
import * as Spec from "../Spec.ts"
import type { Entry, Transcript } from "./Format.ts"

export interface Step extends Entry {
  readonly message?: Spec.Message | undefined
  /** For a response, or a reply that holds none: the step that it answers. */
  readonly answers?: Step | undefined
}

export const isBatch = ({ text }: Step): boolean => text?.startsWith("[") === true

/**
 * What an error with no request's id is taken to answer. A batch has no id to give, and may be refused more than once,
 * so it comes first. On a stream that has carried none, it is the oldest request that waits.
 */
const strayFrom = (channel: number, waiting: ReadonlyArray<Step>, steps: ReadonlyArray<Step>): Step | undefined => {
  const isSentBatch = (step: Step): boolean => step.channel === channel && step.from === "client" && isBatch(step)
  return waiting.find(isBatch) ?? steps.findLast(isSentBatch) ?? waiting[0]
}

const read = ({ entries }: Transcript): ReadonlyArray<Step> => {
  const steps: Array<Step> = []
  const exchanges = new Map<number, { request: Step; reply?: Entry; body: string; told: number }>()
  const waiting = new Set<Step>()

  for (const entry of entries) {
    const exchange = exchanges.get(entry.channel)
    if (exchange === undefined) {
      const message = Spec.read(entry.text)
      const isResponse = entry.from === "server" && message !== undefined && message.method === undefined
      const onChannel = isResponse ? [...waiting].filter(({ channel }) => channel === entry.channel) : []
      const isStray = message?.error !== undefined && typeof message.id !== "number"
      const stray = isStray ? strayFrom(entry.channel, onChannel, steps) : undefined
      const answers = onChannel.find((request) => request.message?.id === message?.id) ?? stray
      const step: Step = { ...entry, message, answers }
      if (answers !== undefined) waiting.delete(answers)
      if (entry.event === "request") exchanges.set(entry.channel, { request: step, body: "", told: 0 })
      else if (entry.from === "client" && message?.method !== undefined && message.id !== undefined) waiting.add(step)
      steps.push(step)
      continue
    }
    if (entry.event === "reply") exchange.reply = entry
    exchange.body += entry.text ?? ""
    const { request, reply, body, told } = exchange
    const head = { ...entry, status: reply?.status, headers: reply?.headers }
    const messages = Spec.readBody(body).slice(told)
    exchange.told += messages.length
    for (const message of messages) {
      // What comes on a GET answers a POST, on HTTP+SSE and when a reply is resumed.
      const isPost = (step: Step): boolean => step.event === "request" && step.message?.id === message.id
      const asked = request.method === "GET" && message.id !== undefined ? steps.findLast(isPost) : undefined
      steps.push({ ...head, message, answers: message.method ? undefined : (asked ?? request) })
    }
    const over = entry.event === "end" || (entry.event === "reply" && entry.text !== undefined)
    // A client has no need to read the reply to a notification or a DELETE, so its head is the whole answer.
    const isHeadOnly = request.method !== "GET" && request.message?.id === undefined
    const isWhole = isHeadOnly && reply !== undefined ? entry === reply : over
    if (isWhole && exchange.told === 0) steps.push({ ...head, text: body, answers: request })
  }
  return steps
}

const known = new WeakMap<Transcript, ReadonlyArray<Step>>()

/** Read once for each transcript, since every law asks. */
export const stepsOf = (transcript: Transcript): ReadonlyArray<Step> => {
  const steps = known.get(transcript) ?? read(transcript)
  known.set(transcript, steps)
  return steps
}

/** The version at which the call with this text was last sent. */
export const versionOf = (steps: ReadonlyArray<Step>, text: string): string | undefined => {
  const at = steps.findLastIndex(({ from, message }) => from === "client" && message?.params?.arguments?.text === text)
  const { message, headers } = steps[at] ?? {}
  if (message === undefined) return undefined
  const handshake = steps.findLast((step, index) => index < at && step.message?.result?.protocolVersion !== undefined)
  const version = Spec.claimOf(message) ?? headers?.[Spec.versionHeader] ?? handshake?.message?.result?.protocolVersion
  return typeof version === "string" ? version : undefined
}
