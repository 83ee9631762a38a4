// What clients do, in the loads and in the benchmark.
import assert from "node:assert/strict"
import { setTimeout as sleep } from "node:timers/promises"
import { initialize, listen, notification } from "./Messages.mjs"
import * as Outcomes from "./Outcomes.mjs"

/** Sends a message again for as long as it is told that it did not run, and gives the answer that follows. */
export const insist = async (client, message, tries = 100) => {
  const answer = await client.send(message)
  if (Outcomes.of(message, answer).kind !== "refused" || tries === 1) return answer
  await sleep(1000 * Number(answer.headers?.["retry-after"] ?? 1))
  return insist(client, message, tries - 1)
}

export const resultOf = ({ reply, status, cause }) =>
  reply?.result ?? assert.fail(`Not served: ${status ?? cause ?? ""} ${JSON.stringify(reply?.error)}`)

/** Sends calls of `hold` at once, and waits until each is running or has been answered. Gives their outcomes to come. */
export const hold = async ({ witness }, client, calls) => {
  const outcomes = calls.map((message) => Outcomes.send(client, message))
  await Promise.all(calls.map(({ id }, index) => Promise.race([outcomes[index], witness.heard("ran", id)])))
  return outcomes
}

/** Tries to open a legacy session. If it is served, the outcome has the `session`'s headers. */
export const open = async (client, params) => {
  const message = initialize(params)
  const answer = await client.send(message)
  const outcome = Outcomes.of(message, answer)
  if (outcome.kind !== "served") return outcome
  const session = {
    "mcp-protocol-version": answer.reply.result.protocolVersion,
    "mcp-session-id": answer.headers?.["mcp-session-id"]
  }
  await client.send(notification("notifications/initialized", undefined, session))
  return { ...outcome, session }
}

/** Ends a session on HTTP. On a stream it lasts until the next one. */
export const end = async (client, session) => {
  if (session?.["mcp-session-id"] === undefined) return
  assert.equal((await client.send({ method: "DELETE", headers: session })).status, 204)
}

/** Subscribes. It is `opened` when it has been acknowledged or answered, and `reach` waits for so many changes. */
export const subscribe = (client, uri) => {
  const message = listen(uri)
  let [changes, onChange, acknowledge] = [0]
  const acknowledged = new Promise((resolve) => (acknowledge = resolve))
  const ended = client.send(message, ({ method }) => {
    if (method === "notifications/subscriptions/acknowledged") return acknowledge({ kind: "served" })
    changes++
    onChange?.()
  })
  const outcome = () => ended.then((answer) => Outcomes.of(message, answer))
  const reach = (count) => {
    const reached = new Promise((resolve) => (onChange = () => changes >= count && resolve({ kind: "served" })))
    onChange()
    return Promise.race([reached, outcome()])
  }
  return { id: message.id, opened: Promise.race([acknowledged, outcome()]), reach }
}

/** Opens subscriptions a few hundred at a time, which is what a listening socket's queue holds. */
export const subscribeMany = async (client, uri, count) => {
  const subscriptions = []
  while (subscriptions.length < count) {
    const wave = Array.from({ length: Math.min(250, count - subscriptions.length) }, () => subscribe(client, uri))
    subscriptions.push(...wave)
    await Promise.all(wave.map(({ opened }) => opened))
  }
  return subscriptions
}

/** Cancels a request on a stream, or in a session. */
export const cancel = (client, requestId, session) =>
  client.send(notification("notifications/cancelled", { requestId }, session))
