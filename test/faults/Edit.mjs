/** The edits that a fault is made of. Each replaces an exact, unique piece of a file under packages/core/src. */

export const replace = (file, anchor, replacement) => ({ file, anchor, replacement })

/** Puts a new rule ahead of the one with this id. An id outlives any rewording of its rule's code. */
export const ruleBefore = (file, id, when, decide) =>
  replace(file, `id: "${id}",`, `id: "planted", when: ${when}, decide: ${decide} }, { id: "${id}",`)
