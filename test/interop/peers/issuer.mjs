// An authorization server on oidc-provider, with its own pages for signing in and consenting. It knows one resource.
import { generateKeyPairSync, randomUUID } from "node:crypto"
import { mock } from "node:test"
import Provider, { errors } from "oidc-provider"

const signingKey = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })
const hour = 3600

/** A client that is known from the start. Its secret has characters that Basic authentication must escape. */
const confidential = (id, grants) => ({
  client_id: id,
  client_secret: `${randomUUID()} +:%/`,
  grant_types: grants,
  response_types: [],
  redirect_uris: []
})

/** The first access token lives for `firstTokenSeconds`, and the others for an hour. */
export const issuer = (url, resource, { firstTokenSeconds = hour } = {}) => {
  const [robot, inspector] = [confidential("robot", ["client_credentials"]), confidential("inspector", [])]
  const seen = { registrations: 0, grants: [], tokens: [], errors: [], secrets: [robot.client_secret] }
  // It would warn each time that its store and its pages are not for production.
  const warn = mock.method(console, "warn", () => {})
  const provider = new Provider(url, {
    clients: [robot, inspector],
    jwks: { keys: [signingKey] },
    cookies: { keys: [randomUUID()] },
    scopes: ["openid", "offline_access", "read", "write"],
    findAccount: (_context, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    pkce: { required: () => true },
    // A refresh token that comes a second time voids its whole grant.
    rotateRefreshToken: true,
    ttl: {
      AccessToken: () => (seen.tokens.length === 0 ? firstTokenSeconds : hour),
      ...Object.fromEntries(
        ["ClientCredentials", "Grant", "Interaction", "RefreshToken", "Session"].map((kind) => [kind, hour])
      )
    },
    features: {
      registration: { enabled: true },
      clientCredentials: { enabled: true },
      introspection: { enabled: true, allowedPolicy: (_context, client) => client.clientId === inspector.client_id },
      revocation: { enabled: true, allowedPolicy: (_context, client, token) => client.clientId === token.clientId },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: (_context, indicator) => {
          if (indicator !== resource) throw new errors.InvalidTarget()
          return { scope: "read write", audience: resource, accessTokenFormat: "opaque" }
        }
      }
    }
  })
  warn.mock.restore()

  provider.on("registration_create.success", () => seen.registrations++)
  provider.on("grant.success", ({ oidc: { params }, body }) => {
    seen.grants.push(params.grant_type)
    seen.tokens.push({ access: body.access_token, refresh: body.refresh_token })
    seen.secrets.push(...[body.access_token, body.refresh_token, params.code, params.code_verifier].filter(Boolean))
  })
  for (const step of ["registration_create", "authorization", "grant", "revocation"]) {
    provider.on(`${step}.error`, (_context, error) =>
      seen.errors.push(`${step}: ${error.error_detail ?? error.error_description}`)
    )
  }

  /** Moves the end of the newest access token into the past, which its holder cannot know. */
  const expire = async () => {
    const { access } = seen.tokens.at(-1)
    const { adapter } = provider[seen.grants.at(-1) === "client_credentials" ? "ClientCredentials" : "AccessToken"]
    const stored = await adapter.find(access)
    await adapter.upsert(access, { ...stored, exp: stored.iat - hour }, hour)
  }

  return Object.assign(seen, { robot, inspector, expire, listener: provider.callback() })
}
