/** The ways in which a simulated client can differ from a faultless one. They are plain JSON, and they compose. */

/** One departure from a faultless client: first the common mistakes, then what puts a server's rules to the test. */
export type Quirk =
  /** Takes only this error code for a legacy server, and waits for ever on a silent one. */
  | { readonly _tag: "FallsBackOnlyOn"; readonly code: number }
  | { readonly _tag: "FallsBackOnModernError" }
  /** Keeps its first version in the header when it changes the one in the body. */
  | { readonly _tag: "StaleHeader" }
  | { readonly _tag: "ProbesEveryCall" }
  /** Probes even if it is legacy, and gives up unless the server lists one of its versions. */
  | { readonly _tag: "TrustsTheList" }
  /** Sets a header on its calls, or `on` another method. With null it leaves the header out. */
  | { readonly _tag: "Header"; readonly name: string; readonly value: string | null; readonly on?: string | undefined }
  /** The same for a field in the `_meta` of a modern request. */
  | { readonly _tag: "Meta"; readonly key: string; readonly value: string | null; readonly on?: string | undefined }
  /** Sends this request before each call, and ignores the answer. */
  | { readonly _tag: "AlsoSends"; readonly method: string }
  /** Makes this HTTP request before each call, and ignores the answer. */
  | { readonly _tag: "AlsoRequests"; readonly method: "GET" | "DELETE" }
  | { readonly _tag: "SkipsHandshake" }
  /** Sends each call, or each request `on` another method, as a batch of one. */
  | { readonly _tag: "Batches"; readonly on?: string | undefined }

/** A client to simulate, or the settings for a real one. Its versions give its era. */
export interface ClientPeer {
  /** The versions that it speaks. */
  readonly versions: ReadonlyArray<string>
  /** `discover` (default) probes, `lazy` opens with the call, and `pinned` sends its newest version and nothing else. */
  readonly opening?: "discover" | "lazy" | "pinned" | undefined
  /** How it departs from a faultless client. */
  readonly quirks?: ReadonlyArray<Quirk> | undefined
}

/** The method whose requests a quirk bends. */
export const targetOf = (quirk: Quirk): string => ("on" in quirk ? quirk.on : undefined) ?? "tools/call"
