/** What the typed calls and handlers of both APIs take and give. */
import type { InputRequest, Questions } from "./Questions.ts"
import type { Lists, Requests } from "./Requests.ts"

/** A method that is not in a table. */
export type Custom<M extends string, Table> = M extends keyof Table ? never : M

/** A list request, which needs no params. */
export type ListMethod = `${keyof Lists}/list`

type Named<T> = { [Key in keyof T as string extends Key ? never : Key]: T[Key] }

/** It has a name so that the compiler's messages show that of `T`. */
type Loosely<T> = { [Key in keyof T]: Written<T[Key]> }

/** A shape as users may write it. An interface has no index signature, so where any keys will do, any object does. */
export type Written<T> =
  T extends ReadonlyArray<infer Item>
    ? ReadonlyArray<Written<Item>>
    : T extends object
      ? string extends keyof T
        ? T | (object & Named<T>)
        : Loosely<T>
      : T

/** The params to send. A prompt's arguments must be strings, which is checked by their own keys. */
export type Sent<M extends keyof Requests, Arguments> =
  | Requests[M]["params"]
  | (Written<Requests[M]["params"]> &
      (M extends "prompts/get"
        ? { readonly arguments?: (Arguments & { [Key in keyof Arguments]: string | undefined }) | undefined }
        : unknown))

/** Standard questions, under keys of the asker's choice. */
export type Asked = Readonly<Record<string, Written<InputRequest>>>

/** Questions of other kinds. */
export type AskedFreely<Key extends string, M extends string> = Readonly<
  Record<Key, { readonly method: Custom<M, Questions>; readonly params?: object | undefined }>
>

/** The standard questions' answers, under the same keys. */
export type Answered<Q extends Asked> = { [Key in keyof Q]: Questions[Q[Key]["method"]]["result"] }
