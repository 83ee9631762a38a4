/** Requests in flight, by their stream or session and then by their id. */
import type * as Fiber from "effect/Fiber"
import type { Source } from "./Source.ts"

export interface Member {
  readonly group: string
  /** The key of its id. */
  readonly key: unknown
  readonly fiber: Fiber.Fiber<unknown, unknown>
  readonly source: Source
}

interface Group {
  readonly members: Map<unknown, ReadonlyArray<Member>>
  size: number
}

export class Flights {
  readonly #groups = new Map<string, Group>()
  /** Many requests end before anyone asks about their group, so the newest is filed only when someone does. */
  #newest: Member | undefined

  add(member: Member): void {
    this.#file()
    this.#newest = member
  }

  remove(member: Member): void {
    if (member === this.#newest) return void (this.#newest = undefined)
    const group = this.#groups.get(member.group) as Group
    if (--group.size === 0) return void this.#groups.delete(member.group)
    const sharing = group.members.get(member.key) ?? []
    if (sharing.length === 1) group.members.delete(member.key)
    else group.members.set(member.key, sharing.toSpliced(sharing.indexOf(member), 1))
  }

  count(group: string): number {
    return this.#find(group)?.size ?? 0
  }

  /** Several have one id only if they came in separate POSTs. */
  named(group: string, key: unknown): ReadonlyArray<Member> | undefined {
    return this.#find(group)?.members.get(key)
  }

  all(group: string): ReadonlyArray<Member> {
    return [...(this.#find(group)?.members.values() ?? [])].flat()
  }

  #find(name: string): Group | undefined {
    this.#file()
    return this.#groups.get(name)
  }

  #file(): void {
    const member = this.#newest
    if (member === undefined) return
    this.#newest = undefined
    let group = this.#groups.get(member.group)
    if (group === undefined) this.#groups.set(member.group, (group = { members: new Map(), size: 0 }))
    group.size++
    group.members.set(member.key, group.members.get(member.key)?.concat(member) ?? [member])
  }
}
