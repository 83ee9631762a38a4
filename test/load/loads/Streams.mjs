import assert from "node:assert/strict"
import { once } from "node:events"
import * as Acts from "../Acts.mjs"
import { call, times } from "../Messages.mjs"
import * as Outcomes from "../Outcomes.mjs"

const uri = "test://watched"
const [changes, eachRound] = [1250, 50]
const publish = ({ witness }, count) => witness.command("publish", { uri, count, bytes: 16_000 })
const opened = (subscriptions) => Promise.all(subscriptions.map((subscription) => subscription.opened))

/** On stdio the client cannot leave. */
const unsubscribe = async ({ front }, client, subscriptions) => {
  if (front === "stdio") for (const { id } of subscriptions) await Acts.cancel(client, id)
}

export const streams = [
  {
    name: "outlasts 40 stalled subscribers, and one that reads misses nothing",
    applies: ({ front }) => front !== "stdio",
    onSocket: true,
    run: async (subject, _, meanwhile) => {
      const [reader, ...stalled] = times(41, (index) => subject.client(index === 0 ? 3 : 2))
      try {
        const [watching, ...others] = [reader, ...stalled].map((client) => Acts.subscribe(client, uri))
        Outcomes.expect(await opened([watching, ...others]), ["served"])
        for (const client of stalled) client.stall()
        for (let sent = eachRound; sent <= changes; sent += eachRound) {
          await publish(subject, eachRound)
          Outcomes.expect([await watching.reach(sent)], ["served"])
        }
        await meanwhile()
      } finally {
        for (const client of [reader, ...stalled]) client.leave()
      }
    }
  },
  {
    name: "outlasts a host that stalls with 40 subscriptions, and tells it of each that missed a change",
    applies: ({ front }) => front === "stdio",
    run: async (subject, heavy) => {
      const subscriptions = await Acts.subscribeMany(heavy, uri, 40)
      heavy.stall()
      await publish(subject, changes)
      await subject.atRest()
      heavy.resume()
      Outcomes.expect(await Promise.all(subscriptions.map(({ reach }) => reach(changes))), [], ["served", "cutOff"])
      await unsubscribe(subject, heavy, subscriptions)
    }
  },
  {
    name: "keeps some of 10,000 subscriptions open, and refuses the rest",
    run: async (subject, heavy, meanwhile) => {
      const subscriptions = await Acts.subscribeMany(heavy, uri, 10_000)
      const outcomes = await opened(subscriptions)
      await meanwhile()
      Outcomes.expect(outcomes, ["served"], ["refused", "crowded"])
      assert.ok(outcomes.some(({ kind }) => kind !== "served"))
      await unsubscribe(subject, heavy, subscriptions)
    }
  },
  {
    name: "serves some of 5,000 connections, and tells the rest why not",
    applies: ({ front }) => front === "socket",
    onSocket: true,
    run: async (subject, _, meanwhile) => {
      const clients = []
      try {
        const answers = []
        while (clients.length < 5000) {
          const wave = times(250, () => subject.client(2))
          clients.push(...wave)
          answers.push(...(await Promise.all(wave.map((client) => client.send(call("take"))))))
        }
        const told = clients.filter(({ strays }) => /memoryBytes/.test(strays[0]?.error.message))
        const answered = answers.filter(({ reply }) => reply !== undefined)
        assert.ok(told.length > 0 && answered.length > 0)
        assert.equal(told.length + answered.length, clients.length, "Some were closed with no word.")
        const newcomer = subject.client(3)
        clients.push(newcomer)
        Acts.resultOf(await newcomer.send(call("take")))
        await meanwhile()
      } finally {
        for (const client of clients) client.leave()
      }
    }
  },
  {
    name: "outlasts 10,000 connections whose headers never end",
    applies: ({ front, behind }) => front === "http" && behind !== "http",
    run: async (subject, _, meanwhile) => {
      const head = `POST /mcp HTTP/1.1\r\nx-padding: ${"a".repeat(15_000)}`
      const sockets = []
      try {
        while (sockets.length < 10_000) {
          const wave = times(250, () => subject.dial(2).on("error", () => {}))
          sockets.push(...wave)
          await Promise.all(wave.map((socket) => once(socket, "connect").then(() => socket.resume().write(head))))
          await meanwhile()
        }
      } finally {
        for (const socket of sockets) socket.destroy()
      }
    }
  }
]
