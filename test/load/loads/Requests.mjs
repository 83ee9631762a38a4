import assert from "node:assert/strict"
import * as Acts from "../Acts.mjs"
import { call, payload, times } from "../Messages.mjs"
import * as Outcomes from "../Outcomes.mjs"
import { MB } from "../Payloads.mjs"

const onHttp = ({ front }) => front === "http"
/** For a load that is decided as it is read, so that the transport behind a bridge makes no difference. */
const eachFront = ({ behind }) => behind !== "http"
const eachOnHttp = (kind) => onHttp(kind) && eachFront(kind)

const held = (kind, count, extra) => async (subject, heavy, meanwhile) => {
  const calls = times(count, () => ({ ...call("hold", { data: payload(kind, 15 * MB) }), ...extra }))
  const outcomes = await Acts.hold(subject, heavy, calls)
  await meanwhile()
  await subject.witness.command("release")
  await Outcomes.expectOfCalls(subject, await Promise.all(outcomes), ["served", "refused"])
}

const echoes = (kind) => {
  const data = payload(kind, 15 * MB)
  const text = JSON.parse(data.json)
  return async (client, extra) => {
    const message = { ...call("echo", { data }), ...extra }
    const answer = await Acts.insist(client, message)
    assert.ok(answer.reply.error || Acts.resultOf(answer).content[0].text === text, "The echo differs.")
    return Outcomes.of(message, answer)
  }
}

export const requests = [
  {
    name: "echoes 15 MB of an image, and of two-byte text",
    run: async (subject, heavy) => {
      const outcomes = [await echoes("image")(heavy), await echoes("cyrillic")(heavy)]
      if (onHttp(subject)) outcomes.push(await echoes("image")(heavy, { chunked: true }))
      await Outcomes.expectOfCalls(subject, outcomes, ["served"])
    }
  },
  {
    name: "takes a 15 MB table of rows, and gives one",
    run: async (_, heavy) => {
      Acts.resultOf(await heavy.send(call("take", { data: payload("rows", 15 * MB) })))
      const { structuredContent } = Acts.resultOf(await heavy.send(call("value", { kind: "rows", bytes: 15 * MB })))
      assert.equal(structuredContent.data.length, 150_000)
    }
  },
  {
    name: "refuses for good 15 MB of empty objects, as an argument or as the whole message",
    run: async (subject, heavy) => {
      const data = payload("objects", 15 * MB)
      const outcomes = [
        await Outcomes.send(heavy, call("take", { data })),
        await Outcomes.send(heavy, { id: null, parts: [data.json] })
      ]
      await Outcomes.expectOfCalls(subject, outcomes, ["tooLarge"])
    }
  },
  {
    name: "refuses for good a message of 60 MB whose length is not declared",
    applies: eachFront,
    run: async (subject, heavy) => {
      const message = { ...call("take", { data: payload("image", 60 * MB) }), chunked: true }
      await Outcomes.expectOfCalls(subject, [await Outcomes.send(heavy, message)], ["tooLarge"])
    }
  },
  { name: "holds some of 40 requests of 15 MB, and refuses the rest", onSocket: true, run: held("image", 40) },
  { name: "holds some of 12 requests of 15 MB of two-byte text", run: held("mixed", 12) },
  { name: "holds some of 12 tables of 15 MB", run: held("rows", 12) },
  {
    name: "holds some of 40 requests of 15 MB with no Content-Length",
    applies: eachOnHttp,
    run: held("image", 40, { chunked: true })
  },
  {
    name: "echoes all of 40 requests of 15 MB to a client that reads and comes back when told to",
    run: async (subject, heavy) => {
      const echo = echoes("image")
      await Outcomes.expectOfCalls(subject, await Promise.all(times(40, () => echo(heavy))), ["served"])
    }
  },
  {
    name: "hears a cancellation from a client that is at its limit",
    run: async (subject, heavy, meanwhile) => {
      const { session } = await Acts.open(heavy)
      const calls = []
      for (const bytes of [4 * MB, 100_000, 0]) {
        const next = () => call("hold", { data: payload("image", bytes) }, { session })
        for (let isFull = false; !isFull;) {
          const sent = times(bytes > MB ? 1 : 20, next)
          await Acts.hold(subject, heavy, sent)
          calls.push(...sent.filter(({ id }) => subject.witness.runs(id) > 0))
          isFull = sent.some(({ id }) => subject.witness.runs(id) === 0)
        }
      }
      // On stdio, the last of the room may have been held by the well-behaved client's call, and be free again.
      for (;;) {
        const last = call("hold", {}, { session })
        const [outcome] = await Acts.hold(subject, heavy, [last])
        if (subject.witness.runs(last.id) === 0) {
          Outcomes.expect([await outcome], ["refused"])
          break
        }
        calls.push(last)
      }
      await meanwhile()
      for (const { id } of calls.toReversed()) {
        assert.equal((await Acts.cancel(heavy, id, session)).status ?? 202, 202)
        await subject.witness.heard("cancelled", id)
      }
      await Acts.end(heavy, session)
    }
  },
  {
    name: "answers callers with no token before their bodies end, and holds none of those",
    applies: eachOnHttp,
    isAlone: true,
    run: async (subject, heavy) => {
      const before = subject.peak()
      const message = call("take", { data: payload("image", 15 * MB) })
      const upload = { ...message, headers: { ...message.headers, authorization: "" }, unfinished: true }
      for (const { status } of await Promise.all(times(60, () => heavy.send(upload)))) assert.equal(status, 401)
      await subject.atRest()
      assert.ok(subject.peak() - before < 128 * MB, `The peak rose from ${before} bytes to ${subject.peak()}.`)
    }
  }
]
