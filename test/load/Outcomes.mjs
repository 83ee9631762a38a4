// What an answer may be under load, and what each kind of answer promises.
import assert from "node:assert/strict"

const kinds = [
  { kind: "refused", says: /did not run.*memoryBytes/, code: -32603, statuses: [429, 200], runs: 0 },
  { kind: "tooLarge", says: /message.*(memoryBytes|messageBytes)/i, code: -32600, statuses: [413], runs: 0 },
  { kind: "lost", says: /\bran\b.*(memoryBytes|messageBytes)/, code: -32603, statuses: [200], runs: 1 },
  { kind: "crowded", says: /(inFlight|connections) limit/, code: -32603, statuses: [429, 200], runs: 0 },
  { kind: "cutOff", says: /left unread.*(backlog|memoryBytes)/, code: -32603, statuses: [200], runs: 0 }
]

/** Checks an answer against the promises of its kind, and gives the kind with how often the request must have run. */
export const of = ({ id }, { status, headers, reply, cause }) => {
  assert.ok(reply, `A request got no answer (${cause ?? status ?? "closed"}).`)
  const { result, error } = reply
  // On HTTP the exchange says whose error it is, and a body that is refused unread shows no id.
  if (status === undefined || status === 200) assert.equal(reply.id ?? null, id)
  if (result !== undefined) return { id, kind: "served", runs: 1 }
  const shown = `${status ?? ""} ${JSON.stringify(error)}`
  const { kind, code, statuses, runs } = kinds.find(({ says }) => says.test(error.message)) ?? assert.fail(shown)
  assert.equal(error.code, code, shown)
  if (status !== undefined) {
    assert.ok(statuses.includes(status), shown)
    assert.equal(Number(headers["retry-after"]) > 0, status === 429, `Retry-After is for 429 alone: ${shown}`)
    const isStream = headers["content-type"].startsWith("text/event-stream")
    if (kind === "refused" && !isStream) assert.equal(status, 429, shown)
  }
  return { id, kind, runs, shown }
}

export const send = async (client, message) => of(message, await client.send(message))

export const tally = (outcomes) => {
  const counts = {}
  for (const { kind } of outcomes) counts[kind] = (counts[kind] ?? 0) + 1
  return counts
}

/** Each kind in `some` must be among the outcomes, and no others but those in `any`. */
export const expect = (outcomes, some, any = []) => {
  const counts = tally(outcomes)
  const isExpected = Object.keys(counts).every((kind) => some.includes(kind) || any.includes(kind))
  const { shown = "" } = outcomes.find(({ kind }) => !some.includes(kind) && !any.includes(kind)) ?? {}
  assert.ok(isExpected && some.every((kind) => kind in counts), `The outcomes were ${JSON.stringify(counts)}. ${shown}`)
}

/** The same for calls, whose handlers must also have run as often as their answers say. */
export const expectOfCalls = async ({ witness }, outcomes, some, any) => {
  await witness.command("sync")
  for (const { id, kind, runs } of outcomes) {
    assert.equal(witness.runs(id), runs, `A call that was ${kind} ran ${witness.runs(id)} times.`)
  }
  expect(outcomes, some, any)
}
