/**
 * A bridge's metrics. Every series exists from the start, at zero: a peer can then create none, and Prometheus sees a
 * first request as an increase.
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Metric from "effect/Metric"
import { type Bridge, type Fleet, Revision } from "mcp-negotiate"

export interface Metrics {
  /** Adds a server's series, and gives the function that keeps them. */
  readonly of: (server: string) => (activity: Bridge.Activity) => void
  readonly page: Fleet.Options["metrics"]
}

const outcomes = ["ok", "tool_error", "error", "failed", "refused", "cancelled"] satisfies Array<Bridge.Outcome>

const unknown = { era: "none", version: "none" }

const boundaries = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300]

const help = {
  requests_total: "Requests that have ended, by the client's era and version",
  request_duration_seconds: "How long the requests that were let in took, apart from subscriptions",
  last_request_timestamp_seconds: "When a request of this era last ended, or 0 if none has since the start",
  open_sessions: "Legacy sessions that are open",
  restarts_total: "Times that the server was started in the place of a process that was lost",
  memory_limit_bytes: "The memory budget of all the servers together",
  memory_used_bytes: "How much of the memory budget is held"
}

export const make = (): Metrics => {
  // A registry of their own leaves out the library's counters, which name no server.
  const registry = Context.make(Metric.MetricRegistry, new Map())

  const series = (
    create: (
      name: string,
      options: { description: string; attributes: Record<string, string> }
    ) => Metric.Metric<number, unknown>,
    name: keyof typeof help,
    attributes: Record<string, string> = {}
  ): ((value: number) => void) => {
    const metric = create(`mcp_bridge_${name}`, { description: help[name], attributes })
    metric.valueUnsafe(registry)
    return (value) => metric.updateUnsafe(value, registry)
  }

  const of: Metrics["of"] = (server) => {
    const byVersion = new Map(
      [...Revision.known, unknown].map(({ era, version }) => {
        const counters = outcomes.map((outcome) =>
          series(Metric.counter, "requests_total", { server, era, version, outcome })
        )
        const last =
          era === "none" ? undefined : series(Metric.gauge, "last_request_timestamp_seconds", { server, era })
        return [version as string | null, { counters, last }]
      })
    )
    const duration = series(
      (name, options) => Metric.histogram(name, { ...options, boundaries }),
      "request_duration_seconds",
      { server }
    )
    const sessions = series(Metric.gauge, "open_sessions", { server })
    const restarts = series(Metric.counter, "restarts_total", { server })
    let open = 0

    return (activity) => {
      if (activity.event === "restart") restarts(1)
      if (activity.event === "session") sessions((open += activity.outcome === "opened" ? 1 : -1))
      if (activity.event !== "request") return
      const { version, outcome, method, ms } = activity
      const own = byVersion.get(version) ?? byVersion.get(unknown.version)
      own?.counters[outcomes.indexOf(outcome)]?.(1)
      own?.last?.(Date.now() / 1000)
      if (outcome !== "refused" && method !== "subscriptions/listen") duration(ms / 1000)
    }
  }

  const [limit, used] = [series(Metric.gauge, "memory_limit_bytes"), series(Metric.gauge, "memory_used_bytes")]
  const page: Metrics["page"] = (memory) =>
    // It brings Effect's HTTP router with it, which would slow every start.
    Effect.map(
      Effect.promise(() => import("effect/observability/PrometheusMetrics")),
      ({ formatUnsafe }) => {
        limit(memory.limit)
        used(memory.used)
        return formatUnsafe(registry)
      }
    )
  return { of, page }
}
