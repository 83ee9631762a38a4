/** What users see of the revision table. */
export { find, isVersion, known, later, newest, versions } from "../protocol/Revision.ts"
export type { Change, Era, Feature, Revision } from "../protocol/Revision.ts"
