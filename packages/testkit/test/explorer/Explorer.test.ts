import {
  Acceptance,
  Admission,
  Agreement,
  Call,
  Detection,
  HttpAdmission,
  Renewal,
  Resumption,
  Session
} from "mcp-negotiate/machines"
import { Explorer } from "mcp-negotiate/testkit"
import { describe, expect, test } from "vitest"
import { rulesPage } from "./RulesPage.ts"

const machines = {
  agreement: Agreement,
  detection: Detection,
  call: Call,
  resumption: Resumption,
  renewal: Renewal,
  acceptance: Acceptance,
  session: Session,
  admission: { rules: Admission.rules.filter(({ id }) => !id.startsWith("memory.")) },
  memory: { rules: Admission.rules.filter(({ id }) => id.startsWith("memory.")) },
  httpAdmission: HttpAdmission
}
const reports = {}
const reportOf = (name) => (reports[name] ??= Explorer[name]())
const broken = (report) => report.violations.map(({ law }) => law)

describe.each(Object.keys(machines))("the %s machine", (name) => {
  test("keeps every law in every state that it can reach", () => {
    expect(reportOf(name).violations).toEqual([])
  })

  test("gives each rule a condition that stands alone", () => {
    expect(machines[name].rules.filter(({ given }) => /^(The same|Either|Otherwise)/.test(given))).toEqual([])
  })

  test("has no rule that is never reached, and no id twice", () => {
    const reached = new Set(reportOf(name).edges.map(({ rule }) => rule))
    const ids = machines[name].rules.map(({ id }) => id)
    expect(ids.filter((id) => !reached.has(id))).toEqual([])
    expect(new Set(ids).size).toBe(ids.length)
  })
})

test("the manual's rule tables and diagrams are those of the machines (npm run docs:rules renews them)", async () => {
  await expect(rulesPage(reportOf)).toMatchFileSnapshot("../../../../docs/rules.md")
})

describe("a planted fault is found", () => {
  /** Bends detection for one kind of client and ends it at once for the rest, which keeps the walk short. */
  const bentDetection = (bend) =>
    Explorer.detection((state, event) => {
      const { mode, opening, traits } = state.config
      const isChosen = mode === "auto" && opening === "discover" && traits.kind === "stream" && !traits.restartable
      if (isChosen) return bend(state, event)
      const step = Detection.step(state, event)
      return step.state.phase === "idle" ? step : Detection.step(step.state, { _tag: "Timer", timer: "deadline" })
    })

  test("falling back on -32022, by the shortest path", () => {
    const { violations } = bentDetection((state, event) =>
      Detection.step(
        state,
        event.answer?.error?.code === -32022 ? { ...event, answer: { error: { code: -32601, message: "" } } } : event
      )
    )
    const { events } = violations.find(({ law }) => law === "it never falls back after a modern answer")
    expect(events).toMatchObject([{ mode: "auto" }, { _tag: "Start" }, { answer: { error: { code: -32022 } } }])
  })

  test("retrying without a bound", () => {
    const report = bentDetection((state, event) => {
      const step = Detection.step(state, event)
      return step.decision?.rule === "probe.retry" ? { ...step, state: { ...step.state, tried: [] } } : step
    })
    expect(broken(report)).toContain("no run goes on for ever")
  })

  test("a state that only the deadline ends", () => {
    const report = bentDetection((state, event) =>
      state.phase === "racing" && event.timer !== "deadline" ? { state, commands: [] } : Detection.step(state, event)
    )
    expect(broken(report)).toContain("a verdict or an error is always reachable")
  })

  test("sending a call again after a broken stream", () => {
    const report = Explorer.call((config, state, call) =>
      Call.step(config, state, call.answer.fault ? { ...call, answer: { http: { status: 429 } } } : call)
    )
    expect(broken(report)).toEqual([
      "a request runs at most once",
      "a request that may have run is never said not to have"
    ])
  })

  /** Bends the first call of a client that has a store, and fails the rest at once, which keeps the walk short. */
  const bentAgreement = (bend) =>
    Explorer.agreement((state, event) =>
      event._tag !== "Request" || (state.store && event.call === 0)
        ? bend(state, event)
        : Agreement.step({ ...state, over: { _tag: "TimedOut", message: "" } }, event)
    )

  test("sending a call again with new credentials after a handler's 401", () => {
    const report = Explorer.renewal((state, event) =>
      Renewal.step(state, { ...event, answer: { ...event.answer, bare: true } })
    )
    expect(broken(report)).toEqual(["a request runs at most once"])
  })

  test("taking a handler's error for a lost session", () => {
    const report = bentAgreement((state, event) =>
      Agreement.step(state, event.answer?.error ? { ...event, answer: { ...event.answer, bare: true } } : event)
    )
    expect(broken(report)).toEqual(["a request runs at most once"])
  })

  test("a session that is never ended", () => {
    const report = bentAgreement((state, event) => {
      const step = Agreement.step(state, event)
      return { ...step, commands: step.commands.filter(({ _tag }) => _tag !== "EndSession") }
    })
    expect(broken(report)).toEqual(["a session that is given up gets its DELETE"])
  })

  test("a server that does not compare headers with the body", () => {
    expect(broken(Explorer.acceptance((config, message) => Acceptance.step(config, message)))).toEqual([
      "header equals body"
    ])
  })

  test("a server that loses count of its requests", () => {
    const request = (load) => Admission.request({ ...load, inFlight: 0, duplicate: false })
    expect(broken(Explorer.admission({ ...Admission, request }))).toEqual([
      "no two requests in flight share an id",
      "the requests in flight stay within the limit"
    ])
  })

  test("a budget that one client can take whole", () => {
    const report = Explorer.memory((demand) =>
      demand.used + demand.more <= demand.limit ? { command: { _tag: "Take" }, rule: "all" } : Admission.memory(demand)
    )
    expect(broken(report)).toContain("whatever one client holds, another's small request is served")
  })

  test("an endpoint that skips authentication", () => {
    const report = Explorer.httpAdmission((event) => HttpAdmission.step({ ...event, credentials: "accepted" }))
    expect(broken(report)).toContain("nothing is served without accepted credentials")
  })

  test("a session that anyone with its id may use", () => {
    const report = Explorer.session((config, state, event) =>
      Session.step(config, state, { ...event, caller: state?.owner })
    )
    expect(broken(report)).toContain("only ping is answered outside one's own session")
  })
})
