import * as Acts from "../Acts.mjs"
import { call, payload, times } from "../Messages.mjs"
import * as Outcomes from "../Outcomes.mjs"
import { MB } from "../Payloads.mjs"

const isBridge = ({ behind }) => behind !== undefined

const inTurn = async (count, act) => {
  const outcomes = []
  while (outcomes.length < count) outcomes.push(await act(outcomes.length))
  return outcomes
}

/** V8 keeps a slice of a text as a pointer into the whole only if it has 13 characters or more. */
const offer = (index, more) => ({ experimental: { varied: { name: `the offer of client ${index}`, ...more } } })
const fat = (index) => offer(index, { objects: payload("objects", 250_000) })

/** So many of 15 MB are more than the heap. */
const padded = 20

const fatOffers = async (subject, heavy, meanwhile) => {
  const outcomes = await inTurn(50, (index) => Outcomes.send(heavy, call("take", {}, { capabilities: fat(index) })))
  await meanwhile()
  await Outcomes.expectOfCalls(subject, outcomes, ["served"], ["refused"])
}

export const sessions = [
  {
    name: "outlasts 60 sessions whose capabilities are 250 kB of empty objects",
    run: async (subject, heavy, meanwhile) => {
      const outcomes = []
      // One that finds no room is kept waiting, so the later ones are sent together.
      while (outcomes.length < 60) {
        const count = outcomes.some(({ kind }) => kind === "refused") ? 60 - outcomes.length : 1
        outcomes.push(...(await Promise.all(times(count, (index) => Acts.open(heavy, { capabilities: fat(index) })))))
      }
      await meanwhile()
      // A stream has one session, which each handshake replaces.
      Outcomes.expect(outcomes, subject.front === "http" ? ["served", "refused"] : ["served"])
      for (const { session } of outcomes) await Acts.end(heavy, session)
    }
  },
  {
    name: "keeps nothing of the 15 MB messages that opened its sessions",
    applies: ({ front }) => front === "http",
    run: async (_, heavy) => {
      const padding = payload("image", 15 * MB)
      const outcomes = await inTurn(padded, (index) => Acts.open(heavy, { capabilities: offer(index), padding }))
      Outcomes.expect(outcomes, ["served"])
      for (const { session } of outcomes) await Acts.end(heavy, session)
    }
  },
  {
    name: "keeps nothing of the 15 MB messages that opened its routes",
    applies: isBridge,
    mode: "legacy",
    run: async (subject, heavy) => {
      const data = payload("image", 15 * MB)
      const open = (index) => Outcomes.send(heavy, call("take", { data }, { capabilities: offer(index) }))
      await Outcomes.expectOfCalls(subject, await inTurn(padded, open), ["served"])
    }
  },
  { name: "outlasts fat and varied capabilities on their way to a modern server", applies: isBridge, run: fatOffers },
  {
    name: "outlasts fat and varied capabilities on their way to a legacy server",
    applies: isBridge,
    mode: "legacy",
    run: fatOffers
  }
]
