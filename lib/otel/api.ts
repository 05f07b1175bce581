// The parts of `@opentelemetry/api` that Millrace uses, by shape, so that its types need no other package.

/** Attributes of a span or a measurement. */
export type Attributes = Record<string, string | number | boolean | undefined>

/** An OpenTelemetry span. */
export interface Span {
  isRecording(): boolean
  setAttributes(attributes: Attributes): unknown
  setStatus(status: { code: number; message?: string }): unknown
  end(): void
}

/** What names a span. */
export interface SpanContext {
  traceId: string
  spanId: string
  traceFlags: number
}

/** An OpenTelemetry meter. */
export interface Meter {
  createCounter(
    name: string,
    options: { unit: string; description: string },
  ): { add(value: number, attributes: Attributes): void }
  createHistogram(
    name: string,
    options: { unit: string; description: string; advice: { explicitBucketBoundaries: number[] } },
  ): { record(value: number, attributes: Attributes): void }
}

/** The module `@opentelemetry/api`, from version 1.7. */
export interface OpenTelemetryApi {
  /** Gives the active context. */
  context: { active(): unknown }
  /** The context with nothing in it. */
  ROOT_CONTEXT?: unknown
  /** Makes spans. */
  trace: {
    getTracer(name: string): {
      startSpan(
        name: string,
        options: { kind: number; attributes: Attributes; links?: { context: SpanContext }[] },
        context: unknown,
      ): Span
    }
    getSpan(context: unknown): unknown
    setSpan(context: unknown, span: Span): unknown
  }
  /** Carries a context in headers. */
  propagation: {
    inject(context: unknown, carrier: Record<string, string>): void
    extract(context: unknown, carrier: Record<string, string>): unknown
  }
  /** Makes instruments. */
  metrics: { getMeter(name: string): Meter }
  /** The kinds of span. */
  SpanKind: { PRODUCER: number }
  /** The statuses of a span. */
  SpanStatusCode: { ERROR: number }
}
