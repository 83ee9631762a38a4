/** What the typed calls and handlers of both APIs take and give. */
import type { JsonObject } from "../JsonRpc.ts"
import type { InputRequest, Questions } from "./Questions.ts"
import type { Lists, Requests } from "./Requests.ts"

/** A standard method, or any other. */
export type Method = keyof Requests | (string & {})

/** A method whose params may be left out. */
export type Bare<M extends Method> = M extends Exclude<keyof Requests, `${keyof Lists}/list`> ? never : M

/** The params to send. An interface has no index signature, so arguments are matched by their own keys. */
export type Sent<M extends Method, Arguments> = M extends "tools/call" | "prompts/get"
  ? Omit<Requests[M]["params"], "arguments"> & {
      readonly arguments?:
        | (Arguments & { readonly [Key in keyof Arguments]: M extends "prompts/get" ? string | undefined : unknown })
        | undefined
    }
  : M extends keyof Requests
    ? Requests[M]["params"]
    : object

/** The result of a method. */
export type Received<M extends Method> = M extends keyof Requests ? Requests[M]["result"] : JsonObject

/** Standard questions, under keys of the asker's choice. */
export type Asked = Readonly<Record<string, InputRequest>>

/** Their answers, under the same keys. */
export type Answered<Q extends Asked> = { [Key in keyof Q]: Questions[Q[Key]["method"]]["result"] }
