/** The path of a request's URL, which is given as a path and a query. */
export const pathOf = (url: string): string => url.split("?", 1).join()

/** The same with no closing slash, in which clients differ. */
export const barePathOf = (url: string): string => pathOf(url).replace(/\/$/, "")
