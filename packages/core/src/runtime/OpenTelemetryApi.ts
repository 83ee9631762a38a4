/** The shape of `@opentelemetry/api`. Its members are methods, whose looser typing lets the real module fit. */

/** What OpenTelemetry calls a context. */
export interface ActiveContext {
  /** Reads one of its values. */
  getValue(key: symbol): unknown
}

/** What identifies a span to other processes. */
export interface SpanContext {
  /** 32 hexadecimal digits. */
  readonly traceId: string
  /** 16 hexadecimal digits. */
  readonly spanId: string
  /** The lowest bit says whether the trace is sampled. */
  readonly traceFlags: number
  /** Whether the span is another process's. */
  readonly isRemote?: boolean | undefined
  /** The parsed `tracestate`. */
  readonly traceState?: { serialize(): string } | undefined
}

/** A span that has been started. */
export interface Span {
  /** Its identity. */
  spanContext(): SpanContext
  /** False once it has ended, and if it is not kept. */
  isRecording(): boolean
  /** Sets one attribute. */
  setAttribute(key: string, value: unknown): unknown
  /** Notes that something has happened. */
  addEvent(name: string, attributes?: unknown): unknown
  /** Says how it went. */
  setStatus(status: { code: number }): unknown
  /** Ends it now. */
  end(): void
}

/** An instrument for durations. */
export interface Histogram {
  /** Takes one measurement. */
  record(value: number, attributes?: object): void
}

/** The part of the module `@opentelemetry/api` that is used. */
export interface Api {
  /** The empty context. */
  readonly ROOT_CONTEXT: ActiveContext
  /** Parses a `tracestate`. */
  createTraceState(text: string): NonNullable<SpanContext["traceState"]>
  /** Keeps the active context. */
  readonly context: {
    active(): ActiveContext
    with<A>(context: ActiveContext, run: () => A): A
  }
  /** Makes spans, and puts them in contexts. */
  readonly trace: {
    getTracer(name: string): { startSpan(name: string, options?: object, context?: ActiveContext): Span }
    getActiveSpan(): Span | undefined
    setSpan(context: ActiveContext, span: Span): ActiveContext
    getSpanContext(context: ActiveContext): SpanContext | undefined
    setSpanContext(context: ActiveContext, span: SpanContext): ActiveContext
  }
  /** Reads and writes baggage. */
  readonly propagation: {
    inject(context: ActiveContext, carrier: object): void
    extract(context: ActiveContext, carrier: object): ActiveContext
  }
  /** Makes instruments. */
  readonly metrics: {
    getMeter(name: string): { createHistogram(name: string, options?: object): Histogram }
  }
}
