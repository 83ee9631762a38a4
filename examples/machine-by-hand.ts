// Era detection as a plain loop, with no Effect runtime, no I/O and no clock. The server here ignores the probe.
import { Detection } from "mcp-negotiate/machines"

const legacyServer = (method: string) =>
  method === "initialize" ? { result: { protocolVersion: "2025-06-18", capabilities: {} } } : undefined

let state = Detection.initial(Detection.configure({ mode: "auto" }))
let now = 0
const events: Array<Detection.Event> = [{ _tag: "Start" }]
const timers = new Map<Detection.Timer, number>()

/** When nothing else is left to happen, time jumps to the next timer. */
const nextTimer = (): Detection.Event => {
  const [timer, due] = [...timers].reduce((soonest, other) => (other[1] < soonest[1] ? other : soonest))
  timers.delete(timer)
  now = due
  return { _tag: "Timer", timer }
}

while (state.phase !== "settled" && state.phase !== "failed") {
  const step = Detection.step(state, events.shift() ?? nextTimer())
  state = step.state
  if (step.decision) console.log(`${now} ms: ${step.decision.rule}`)
  for (const command of step.commands) {
    if (command._tag === "StartTimer") timers.set(command.timer, now + command.ms)
    if (command._tag === "StopTimer") timers.delete(command.timer)
    if (command._tag === "Settle") console.log(`  agreed on ${command.verdict.version}`)
    if (command._tag === "Fail") console.log(`  ${command.failure.message}`)
    if (command._tag === "Send") {
      console.log(`  send ${command.method}`)
      const answer = legacyServer(command.method)
      if (answer) events.push({ _tag: "Answer", ref: command.ref, answer })
    }
  }
}

// Output:
// 0 ms: start.probe
//   send server/discover
// 3000 ms: timer.stream-silent
//   send initialize
// 3000 ms: race.initialize-first
// 3300 ms: timer.linger
//   send notifications/initialized
//   agreed on 2025-06-18
