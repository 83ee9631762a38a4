// Whether memory stops growing once the budget is full. Each figure is from a new process with a 256 MB heap.
import * as Acts from "../test/load/Acts.mjs"
import { call, payload, times } from "../test/load/Messages.mjs"
import * as Outcomes from "../test/load/Outcomes.mjs"
import { MB } from "../test/load/Payloads.mjs"
import { start, subjects } from "../test/load/Subjects.mjs"

const target = 0.25

const inWaves = async (count, size, act) => {
  const outcomes = []
  while (outcomes.length < count) outcomes.push(...(await act(Math.min(size, count - outcomes.length))))
  return outcomes
}

const requests = (bytes) => async (subject, client, count) => {
  const next = () => call("hold", { data: payload("image", bytes) })
  const outcomes = await Acts.hold(subject, client, times(count, next))
  await subject.witness.command("release")
  return Promise.all(outcomes)
}

const sessions = (_, client, count) => {
  const capabilities = { experimental: { fat: { objects: payload("objects", 250_000) } } }
  return inWaves(count, 30, (size) => Promise.all(times(size, () => Acts.open(client, { capabilities }))))
}

const streams = async (_, client, count) =>
  Promise.all((await Acts.subscribeMany(client, "test://watched", count)).map(({ opened }) => opened))

// A stream has one session, and its inFlight limit stops subscriptions before the budget does.
const loads = [
  { name: "requests of 15 MB", count: 8, run: requests(15 * MB), fronts: ["http", "stdio"] },
  { name: "requests of 1 MB", count: 80, run: requests(MB), fronts: ["http", "stdio"] },
  { name: "sessions of 250 kB", count: 30, run: sessions, fronts: ["http"] },
  { name: "streams", count: 2000, run: streams, fronts: ["http"] }
]

const weigh = async (kind, run, count) => {
  const subject = await start(kind)
  const client = subject.client(2)
  try {
    const { served = 0, refused = 0 } = Outcomes.tally(await Promise.race([run(subject, client, count), subject.died]))
    const peak = subject.peak()
    return {
      peak,
      isFull: served > 0 && refused > 0,
      shown: `${Math.round(peak / MB)} MB with ${count} (${refused} refused)`
    }
  } finally {
    client.leave()
    await subject.stop()
  }
}

export const title = `Peak resident memory with ten times a load that fills the budget (under ${100 * target}% more)`

export const rows = subjects.flatMap((kind) =>
  loads
    .filter(({ fronts }) => fronts.includes(kind.front))
    .map(({ name, count, run }) => ({
      name: `${kind.name}, ${name}`,
      measure: async () => {
        const [few, many] = [await weigh(kind, run, count), await weigh(kind, run, 10 * count)]
        const growth = many.peak / few.peak - 1
        const verdict = few.isFull ? `${(100 * growth).toFixed(0)}% more` : "the smaller load did not fill the budget"
        return { isMet: few.isFull && growth < target, figures: `${few.shown}, ${many.shown}: ${verdict}` }
      }
    }))
)
