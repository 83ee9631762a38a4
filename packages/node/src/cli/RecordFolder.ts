/** The folder of `--record`: private files that are whole after every write, within the room that one process has. */
import { randomBytes } from "node:crypto"
import * as Fs from "node:fs"
import { join, resolve } from "node:path"
import { show, UsageError } from "./Arguments.ts"

export interface Limits {
  readonly fileBytes: number
  readonly totalBytes: number
}

const mebibyte = 2 ** 20

const defaults: Limits = { fileBytes: 32 * mebibyte, totalBytes: 512 * mebibyte }

/** What a file is charged beyond its text: its last block on the disk, and the words that say where it stops. */
const overhead = 4096

export interface Options {
  readonly server: string | undefined
  /** What the file ends in at every moment. */
  readonly tail: string
  readonly warn: (text: string) => void
}

/** It appears with its first text. Writes are synchronous, so that none waits in memory or is lost to a signal. */
export interface File {
  /** Adds a text before the tail. If there is no room for it, the file ends with the short `instead`. */
  readonly append: (text: () => string, instead: () => string) => void
  readonly close: () => void
}

export type Folder = (options: Options) => File

const reasonOf = (cause: unknown): string => (cause as Error).message.replace(/^\w+: |, \w+( '.*)?$/gs, "")

const writeAt = (descriptor: number, text: string, position: number): void => {
  const bytes = Buffer.from(text)
  let done = 0
  while (done < bytes.length) done += Fs.writeSync(descriptor, bytes, done, bytes.length - done, position + done)
}

const nameOf = (count: number, server: string | undefined): string => {
  const time = new Date().toISOString().replaceAll(/[-:.]/g, "")
  const label = server?.replaceAll(/[^\w-]+/g, "_").slice(0, 64)
  // Processes in different containers may share both a folder and a process id.
  const parts = [time, String(count).padStart(6, "0"), randomBytes(4).toString("hex"), label]
  return `${parts.filter(Boolean).join("-")}.json`
}

/** Throws `UsageError`. */
export const make = (given: string, { fileBytes, totalBytes }: Limits = defaults): Folder => {
  const folder = resolve(given)
  try {
    Fs.mkdirSync(folder, { recursive: true, mode: 0o700 })
    Fs.accessSync(folder, Fs.constants.W_OK | Fs.constants.X_OK)
  } catch (cause) {
    throw new UsageError(`--record needs a folder to write in, and cannot use ${show(given)}: ${reasonOf(cause)}.`)
  }
  let files = 0
  let total = 0
  let isFull = false
  let hasFailed = false

  return ({ server, tail, warn }) => {
    let open: { readonly path: string; readonly descriptor: number } | undefined
    let size = 0
    let isOver = false

    const write = (text: string): void => {
      if (open === undefined) {
        const path = join(folder, nameOf(++files, server))
        open = { path, descriptor: Fs.openSync(path, "wx", 0o600) }
        total += overhead
      }
      writeAt(open.descriptor, text + tail, size)
      size += Buffer.byteLength(text)
    }

    /** Takes back a write that got only part of the way. */
    const mend = (): void => {
      if (open === undefined) return
      if (size === 0) return Fs.unlinkSync(open.path)
      Fs.ftruncateSync(open.descriptor, size + Buffer.byteLength(tail))
      writeAt(open.descriptor, tail, size)
    }

    const attempt = (action: () => void): boolean => {
      try {
        return (action(), true)
      } catch (cause) {
        if (!hasFailed) {
          warn(`A transcript in ${folder} stops early: ${reasonOf(cause)}. Further failures to write are not reported.`)
        }
        hasFailed = true
        return false
      }
    }

    const close = (): void => {
      const descriptor = isOver ? undefined : open?.descriptor
      isOver = true
      if (descriptor !== undefined) attempt(() => Fs.closeSync(descriptor))
    }

    const append: File["append"] = (make, instead) => {
      if (isOver) return
      const text = isFull ? "" : make()
      const bytes = Buffer.byteLength(text)
      const fits = size + bytes + overhead <= fileBytes
      if (!isFull && fits && total + bytes + overhead > totalBytes) {
        isFull = true
        warn(`Recording has stopped: this process has written its ${totalBytes / mebibyte} MiB to ${folder}.`)
      }
      if (isFull && open === undefined) return close()
      const goesOn = fits && !isFull
      if (!attempt(() => write(goesOn ? text : instead()))) attempt(mend)
      else if (goesOn) return void (total += bytes)
      else if (!isFull) warn(`The transcript ${open?.path} stops here, at its limit of ${fileBytes / mebibyte} MiB.`)
      close()
    }

    return { append, close }
  }
}
