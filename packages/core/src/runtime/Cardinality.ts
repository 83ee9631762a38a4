/** Bounds the span names and the metric series that a peer can bring about by inventing methods, tools and errors. */
import type { Attributes } from "./Conventions.ts"

/** Names that have only been asked for. They have room of their own, so that invented ones crowd out no real one. */
const triedNames = 100

/** Names with which a request has succeeded. */
const provenNames = 1000

/** For the requests that succeeded, and as many again for those that failed. */
const seriesEach = 1000

/** What the OpenTelemetry SDKs give to the measurements that pass their own limit. */
const overflow: Attributes = { "otel.metric.overflow": "true" }

const admit = (known: Set<string>, key: string, room: number): boolean =>
  known.has(key) || (known.size < room && known.add(key).has(key))

export class Cardinality {
  readonly #tried = new Set<string>()
  readonly #proven = new Set<string>()
  readonly #succeeded = new Set<string>()
  readonly #failed = new Set<string>()

  /** Whether a span may have this name. */
  allows(name: string): boolean {
    return this.#proven.has(name) || admit(this.#tried, name, triedNames)
  }

  prove(name: string): void {
    admit(this.#proven, name, provenNames)
  }

  /** The series that a measurement with these attributes goes to. */
  series(attributes: Attributes): Attributes {
    const known = attributes["error.type"] === undefined ? this.#succeeded : this.#failed
    return admit(known, JSON.stringify(attributes), seriesEach) ? attributes : overflow
  }
}
