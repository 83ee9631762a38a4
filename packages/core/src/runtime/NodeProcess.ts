/** The little of Node that the core uses when it finds itself there. It is not imported, so no bundle gains a module. */

type Subscribe = (channel: string, listener: (message: unknown) => void) => void

interface Builtins {
  readonly diagnostics_channel: { readonly subscribe: Subscribe; readonly unsubscribe: Subscribe }
  readonly os: { readonly totalmem: () => number }
  readonly v8: { readonly getHeapStatistics: () => { readonly heap_size_limit: number } }
  readonly worker_threads: {
    readonly resourceLimits: { readonly maxOldGenerationSizeMb?: number; readonly maxYoungGenerationSizeMb?: number }
  }
}

export interface NodeProcess {
  readonly versions?: Readonly<Record<string, string | undefined>>
  readonly env: { readonly NODE_OPTIONS?: string }
  readonly execArgv: ReadonlyArray<string>
  readonly constrainedMemory: () => number | undefined
  readonly getBuiltinModule: <Name extends keyof Builtins>(name: Name) => Builtins[Name]
}

/** Bun, Deno and workerd each have a `process` that imitates Node's. */
const isNode = ({ versions, getBuiltinModule }: NodeProcess): boolean =>
  typeof getBuiltinModule === "function" && Boolean(versions?.v8) && !versions?.bun && !versions?.deno

export const nodeProcess = (): NodeProcess | undefined => {
  const { process } = globalThis as { readonly process?: NodeProcess }
  return process !== undefined && isNode(process) ? process : undefined
}
