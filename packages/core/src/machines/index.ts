export * as Revision from "../protocol/Revision.ts"
