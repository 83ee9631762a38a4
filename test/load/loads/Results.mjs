import assert from "node:assert/strict"
import * as Acts from "../Acts.mjs"
import { batch, call, times } from "../Messages.mjs"
import * as Outcomes from "../Outcomes.mjs"
import { MB } from "../Payloads.mjs"

const ask = (client, count, kind) =>
  Promise.all(times(count, () => Outcomes.send(client, call("text", { kind, bytes: 8 * MB }))))

const unread = (count, kind) => async (subject, heavy, meanwhile) => {
  heavy.stall()
  const asked = ask(heavy, count, kind)
  await Promise.race([asked, subject.atRest()])
  if (subject.front !== "stdio") await meanwhile()
  heavy.resume()
  const outcomes = await asked
  await Outcomes.expectOfCalls(subject, outcomes, ["served"], ["lost", "refused"])
  // Whether the rest are refused or lost depends on how many had started. A server on a stream stops reading instead.
  if (subject.front === "http") assert.ok(outcomes.some(({ kind }) => kind !== "served"))
}

export const results = [
  {
    name: "gives 60 results of 8 MB at once, or says that they ran",
    run: async (subject, heavy) =>
      Outcomes.expectOfCalls(subject, await ask(heavy, 60, "image"), ["served"], ["lost", "refused"])
  },
  { name: "outlasts a client that does not read 60 results of 8 MB", onSocket: true, run: unread(60, "image") },
  { name: "outlasts a client that does not read 20 results of two-byte text", run: unread(20, "mixed") },
  {
    name: "fails only the call whose result is 15 MB of empty objects, and says that it ran",
    applies: ({ behind }) => behind !== undefined,
    run: async (subject, heavy) => {
      const [other] = await Acts.hold(subject, heavy, [call("hold")])
      const outcome = await Outcomes.send(heavy, call("value", { kind: "objects", bytes: 15 * MB }))
      await Outcomes.expectOfCalls(subject, [outcome], ["lost"])
      await subject.witness.command("release")
      await Outcomes.expectOfCalls(subject, [await other], ["served"])
    }
  },
  {
    name: "answers each of a batch of 400 calls whose results are 1 MB",
    run: async (subject, heavy) => {
      const { session } = await Acts.open(heavy, { protocolVersion: "2025-03-26" })
      const calls = times(400, () => call("text", { kind: "image", bytes: MB }, { session }))
      const { reply } = await heavy.send(batch(calls))
      await Acts.end(heavy, session)
      assert.equal(reply?.length, calls.length)
      const outcomes = calls.map((item) => Outcomes.of(item, { reply: reply.find(({ id }) => id === item.id) }))
      await Outcomes.expectOfCalls(subject, outcomes, ["served", "lost"], ["refused"])
    }
  }
]
