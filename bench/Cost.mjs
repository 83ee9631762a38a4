// What the budget costs in calls a second: this build races one from before it, at the same time and on one core, so that
// whatever slows the machine slows both.
import { join, resolve } from "node:path"
import * as Racers from "./Racers.mjs"

const target = 0.05
/** Two processes of one program can differ by more than the target, so several pairs race. */
const pairs = Number(process.env.PAIRS ?? 4)

const programs = {
  "demo-server": (checkout, port) => [
    join(checkout, "packages/node/dist/bin.js"),
    "demo-server",
    ...(port ? ["--listen", `127.0.0.1:${port}`] : [])
  ],
  "the Promise API": (checkout, port) => [
    join(import.meta.dirname, "programs/promised.mjs"),
    checkout,
    ...(port ? [port] : [])
  ]
}

const transports = {
  stdio: { warmUps: 16, rounds: 16, start: (program, checkout) => Racers.overStdio(program(checkout)) },
  HTTP: { warmUps: 6, rounds: 6, start: (program, checkout) => Racers.overHttp(program(checkout, "{port}")) }
}

const racePair = async (program, { warmUps, rounds, start }) => {
  const [ours, release] = await Promise.all(
    [join(import.meta.dirname, ".."), resolve(process.env.RELEASE)].map((checkout) => start(program, checkout))
  )
  const figures = []
  for (let turn = 0; turn < warmUps + rounds; turn++) {
    const [own, theirs] = await Promise.all([ours.round(), release.round()])
    figures.push({ ours: own, release: theirs })
  }
  await Promise.all([ours.stop(), release.stop()])
  return figures.slice(warmUps)
}

const quantile = (values, share) => {
  const [sorted, at] = [values.toSorted((a, b) => a - b), share * (values.length - 1)]
  return (sorted[Math.floor(at)] + sorted[Math.ceil(at)]) / 2
}

/** The cost is taken within each round, so that a slow spell of the machine falls on both sides of it. */
const summary = (figures, clock) => {
  const costs = figures.map(({ ours, release }) => 1 - ours[clock] / release[clock])
  const rate = (racer) =>
    Math.round(
      quantile(
        figures.map((figure) => figure[racer][clock]),
        0.5
      )
    ).toLocaleString("en")
  const percent = (share) => `${(100 * quantile(costs, share)).toFixed(1)}%`
  return {
    cost: quantile(costs, 0.5),
    shown: `${rate("ours")} against ${rate("release")}, a cost of ${percent(0.5)} (quartiles ${percent(0.25)} and ${percent(0.75)})`
  }
}

export const title = `The budget's cost (under ${100 * target}% of calls a second), as medians of the rounds of ${pairs} pairs of processes`

export const rows = Object.entries(programs).flatMap(([name, program]) =>
  Object.entries(transports).map(([way, transport]) => ({
    name: `${name} on ${way}`,
    measure: async () => {
      const figures = []
      for (let pair = 0; pair < pairs; pair++) figures.push(...(await racePair(program, transport)))
      const [wall, cpu] = [summary(figures, "wall"), summary(figures, "cpu")]
      const indent = "\n         "
      return {
        isMet: wall.cost < target,
        figures: `${figures.length} rounds${indent}a second      ${wall.shown}${indent}a CPU-second  ${cpu.shown}`
      }
    }
  }))
)
