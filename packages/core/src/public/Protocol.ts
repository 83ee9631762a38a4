// These are aliases and not interfaces, because only an alias can be given where a `JsonObject` is wanted.
export type {
  Annotations,
  AudioContent,
  BlobResourceContents,
  ContentBlock,
  EmbeddedResource,
  Icon,
  ImageContent,
  Resource,
  ResourceLink,
  Role,
  TextContent,
  TextResourceContents
} from "../protocol/shapes/Content.ts"
export type * from "../protocol/shapes/Notifications.ts"
export type * from "../protocol/shapes/Peers.ts"
export type * from "../protocol/shapes/Questions.ts"
export type * from "../protocol/shapes/Requests.ts"
