/** Node's module hooks for plant.mjs. They run on a thread of their own, so they must be a file of their own. */
let modules

export const initialize = (data) => {
  modules = data
}

export const load = (url, context, next) =>
  modules.has(url) ? { format: "module", source: modules.get(url), shortCircuit: true } : next(url, context)
