/** Runs the `Renewal` machine around each message of a channel whose transport can get new credentials. */
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Semaphore from "effect/Semaphore"
import { type Answer, hasStatus, isDenied } from "../machines/client/Answer.ts"
import * as Renewal from "../machines/client/Renewal.ts"
import type { Fault } from "../protocol/Fault.ts"
import type * as JsonRpc from "../protocol/JsonRpc.ts"
import type { Grant } from "../services/Credentials.ts"
import { Transport, TransportError } from "../services/Transport.ts"
import type { Outgoing } from "./Channel.ts"
import * as Concealment from "./Concealment.ts"

export interface Message {
  readonly id?: JsonRpc.Id | undefined
  readonly method?: string | undefined
  /** Whether a caller is waiting for it. */
  readonly attended: boolean
}

/** How one sending of a message went. */
export interface Attempt {
  readonly answer: Answer
  readonly url?: string | URL | undefined
}

export interface Renewing extends Pick<Concealment.Concealment, "frame" | "text"> {
  /** Makes the attempt as often as the machine says, and gives the last. `unsent` stands for one that cannot be made. */
  readonly send: <A extends Attempt, R>(
    message: Message,
    attempt: Effect.Effect<A, never, R>,
    unsent: (fault: Fault) => A
  ) => Effect.Effect<A, never, R>
}

/** A subscription is renewed in the background for as long as it lives. */
export const asked = ({ message, purpose }: Outgoing): Message => ({
  id: message.id,
  method: message.method,
  attended: purpose !== "subscription"
})

/** A notification, or a response that has been serialised. Whoever cancels a call has left. */
export const told = (message: JsonRpc.Notification | string): Message =>
  typeof message === "string"
    ? { attended: true }
    : { method: message.method, attended: message.method !== "notifications/cancelled" }

/** The grants that a server has let in, whichever client carried them. */
const accepted = new WeakSet<Grant>()
/** Those that it refused for the very request that they were obtained for. A probe may be refused for being one. */
const fruitless = new WeakSet<Grant>()

const inert: Renewing = { send: (_, attempt) => attempt, frame: (frame) => frame, text: (text) => text }

export const make = (transport: Transport): Renewing => {
  const credentials = transport.renewable
  if (credentials === undefined) return inert
  const hasOthers = transport.kind === "exchange" && transport.credentials
  const { learn, text, frame } = Concealment.make()
  let known: Grant | undefined
  /** The last answer to the probe, until the next message of the negotiation has had one. */
  let probed: Answer | undefined

  const finish = <A extends Attempt>({ method }: Message, last: A, grant: Grant, advice = grant.advice): A => {
    const { http } = last.answer
    const earlier = method === "initialize" ? probed?.http : undefined
    const evidence = http && {
      ...http,
      challenge: http.challenge && text(http.challenge),
      location: http.location && text(http.location),
      credentials: hasOthers || Object.keys(grant.headers).length > 0,
      advice: earlier?.status === http.status ? earlier.advice : advice
    }
    const told =
      http !== undefined && http.status >= 300 ? { ...last, answer: { ...last.answer, http: evidence } } : last
    if (method === "server/discover") probed = told.answer
    else if (method === "initialize") probed = undefined
    return told
  }

  const send: Renewing["send"] = (message, attempt, unsent) => {
    const next = (state: Renewal.State, grant: Grant): typeof attempt => {
      if (grant !== known) learn((known = grant).headers)
      return Effect.flatMap(attempt, (last) => {
        const { answer, url } = last
        if (answer.fault === undefined && !hasStatus(answer, 401)) accepted.add(grant)
        if (!isDenied(answer)) return Effect.succeed(finish(message, last, grant))
        const step = Renewal.step(state, { answer, method: message.method, borrowed: grant.borrowed, probed })
        if (step.command._tag === "Stop") {
          if (state.renewals > 0 && hasStatus(answer, 401) && message.method !== "server/discover") fruitless.add(grant)
          return Effect.succeed(finish(message, last, grant))
        }
        const { stepUp, resend } = step.command
        const attended = message.attended && resend
        const hasServed = accepted.has(grant) && !fruitless.has(grant)
        const refusal = { challenge: answer.http?.challenge, url, stepUp, attended, accepted: hasServed }
        return Effect.flatMap(Effect.result(credentials.renew(grant, refusal)), (renewed) => {
          if (Result.isFailure(renewed))
            return Effect.succeed(finish(message, last, grant, text(renewed.failure.message)))
          return resend && renewed.success !== grant
            ? next(step.state, renewed.success)
            : Effect.succeed(finish(message, last, grant))
        })
      })
    }
    return Effect.matchEffect(credentials.current, {
      onSuccess: (grant) => next(Renewal.initial, grant),
      onFailure: ({ message }) =>
        Effect.succeed(unsent({ kind: "unreachable", message: `no credentials could be had: ${message}` }))
    })
  }

  return { send, frame, text }
}

/** Opens a stream, and does so again if new credentials cure a refusal. */
export const opening = <A, R>(
  renewing: Renewing,
  open: Effect.Effect<A, TransportError, R>
): Effect.Effect<A, TransportError, R> => {
  type Opened = Attempt & { readonly outcome: Result.Result<A, Fault> }
  if (renewing === inert) return open
  const failed = (fault: Fault): Opened => ({
    answer: fault.http ? { http: fault.http } : { fault },
    outcome: Result.fail(fault)
  })
  const attempt = Effect.match(open, {
    onSuccess: (opened): Opened => ({ answer: {}, outcome: Result.succeed(opened) }),
    onFailure: failed
  })
  return Effect.flatMap(renewing.send({ attended: true }, attempt, failed), ({ answer: { http }, outcome }) =>
    Effect.mapError(
      Effect.fromResult(outcome),
      ({ kind, message, stderr }) => new TransportError({ kind, message, stderr, http })
    )
  )
}

/** Sends on a stream. A message waits for any before it that is to be sent again. */
export const inOrder = (
  renewing: Renewing,
  once: (text: string, message: Message) => Effect.Effect<Answer>
): ((text: string, message: Message) => Effect.Effect<Answer>) => {
  if (renewing === inert) return once
  const turn = Semaphore.makeUnsafe(1)
  return (text, message) => {
    const attempt = Effect.map(
      Effect.suspend(() => once(text, message)),
      (answer) => ({ answer })
    )
    const sent = renewing.send(message, attempt, (fault) => ({ answer: { fault } }))
    return turn.withPermit(Effect.map(sent, ({ answer }) => answer))
  }
}

/** Runs an effect on timers that stand still while the transport in context is getting credentials. */
export const untimed = <A, E, R>(effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R | Transport> =>
  Transport.use(({ renewable }) => renewable?.untimed(effect) ?? effect)
