// The checks that cannot pass through the bridge, because the eras do not share what they look for.
// Each reason has a row in the "Not carried" table of docs/bridge.md. A fault of the bridge is never excused.

const modernToLegacy = { version: "2026-07-28", era: "legacy" }

const excuses = [
  {
    ...modernToLegacy,
    reason: "A legacy server's question has no key, so the bridge cannot give it the one that the check expects.",
    checks: {
      "input-required-result-basic-elicitation": ["sep-2322-elicitation-incomplete", "sep-2322-elicitation-complete"]
    }
  },
  {
    ...modernToLegacy,
    reason: "A legacy server's question has no key, so an answer that is sent ahead of it cannot be matched to it.",
    checks: { "input-required-result-ignore-extra-params": ["sep-2322-ignore-unexpected-params"] }
  },
  {
    ...modernToLegacy,
    reason:
      "The tasks extension is not defined for a legacy revision, so a legacy server neither offers nor starts a task.",
    checks: {
      "tasks-capability-negotiation": ["tasks-extension-advertised", "tasks-per-request-meta-opt-in"],
      "tasks-dispatch-and-envelope": [
        "tasks-server-directed-creation-no-hint",
        "tasks-result-type-complete-on-non-task-responses",
        "sep-2663-durable-create-strong-consistency",
        "sep-2663-tasks-get-invalid-task-id-32602"
      ],
      "tasks-lifecycle": [
        "sep-2663-result-type-task-on-create",
        "sep-2663-tasks-get-status-working",
        "sep-2663-tasks-get-status-completed",
        "sep-2663-tool-error-uses-completed-status",
        "sep-2663-tasks-get-status-failed",
        "sep-2663-cancel-ack-empty-result",
        "tasks-cancel-terminal-idempotent-ack"
      ],
      "tasks-mrtr-composition": ["sep-2663-mrtr-synchronous-before-task-creation"],
      "tasks-mrtr-input": [
        "sep-2663-tasks-get-status-input-required",
        "tasks-mrtr-tasks-update-resumes",
        "tasks-mrtr-partial-fulfillment"
      ],
      "tasks-request-headers": [
        "sep-2663-routing-headers-accepted-on-tasks-get",
        "sep-2663-server-rejects-mismatched-mcp-name-on-tasks-get"
      ],
      "tasks-request-state-removal": [
        "tasks-request-state-removal-setup",
        "tasks-create-result-no-request-state",
        "tasks-get-detailed-no-request-state"
      ],
      "tasks-wire-fields": [
        "tasks-wire-field-renames",
        "tasks-no-early-ttl-expiry",
        "tasks-no-related-task-meta-on-inlined-result"
      ]
    }
  }
]

/** The excuses for the suite at a version, through the bridge to a server of an era. */
export const excusesFor = (version, era) =>
  excuses
    .filter((excuse) => excuse.version === version && excuse.era === era)
    .flatMap(({ reason, checks }) => Object.entries(checks).map(([scenario, ids]) => ({ scenario, ids, reason })))
