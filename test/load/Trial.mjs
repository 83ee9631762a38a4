// What must hold under every load: the process lives, a well-behaved client is served, and the memory comes back.
import assert from "node:assert/strict"
import { setTimeout as sleep } from "node:timers/promises"
import * as Acts from "./Acts.mjs"
import { call, payload } from "./Messages.mjs"
import * as Outcomes from "./Outcomes.mjs"
import { MB } from "./Payloads.mjs"

const during = (phase, work) =>
  work.catch((cause) => Promise.reject(new Error(`${phase}: ${cause.message}`, { cause })))

/** The server may not have seen yet that the last client has left, so this one comes back a few times. */
const takesAnImage = async (client) =>
  Acts.resultOf(await Acts.insist(client, call("take", { data: payload("image", 15 * MB) }), 3))

/** The death of a process first shows as a broken connection, which says less. */
const alive = async ({ died }, work) => {
  try {
    await Promise.race([died, work()])
  } catch (error) {
    await Promise.race([died, sleep(500)])
    throw error
  }
}

/** Shows that a new process takes an ordinary 15 MB message. */
export const prepare = (subject) =>
  alive(subject, async () => {
    const client = subject.client(1)
    await during("An image before the load", takesAnImage(client)).finally(client.leave)
  })

/** Runs a load with a heavy client. A well-behaved one calls all the while, whenever the load asks, and afterwards. */
export const run = async (subject, load) => {
  const [polite, heavy] = [subject.client(1), subject.client(2)]
  const greet = async (allowed) => Outcomes.expect([await Outcomes.send(polite, call("take"))], [], allowed)
  // On stdio the two are one client, who has no share apart from the load.
  const allowed = subject.front === "stdio" ? ["served", "refused", "crowded"] : ["served"]
  const meanwhile = () => during("A small call during the load", greet(allowed))
  let isLoading = true
  const calling = async () => {
    while (isLoading) await meanwhile().then(() => sleep(100))
  }
  await alive(subject, async () => {
    await Promise.all([load(subject, heavy, meanwhile).finally(() => (isLoading = false)), calling()])
    heavy.leave()
    await during("An image after the load", takesAnImage(polite))
    await during("A small call after the load", greet(["served"]))
    assert.deepEqual(polite.strays ?? [], [])
  }).finally(() => {
    isLoading = false
    polite.leave()
    heavy.leave()
  })
}
