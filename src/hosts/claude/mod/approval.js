// Finds out what Claude Code would allow by itself, and asks the user about the rest.

import { methods } from './courier.js'

/** @import { EngineInterface as Engine, ToolCheckInput, ToolCheckResult } from 'claude-code' */
/** @typedef {{ text?: string, question?: string, command?: string, options?: { label: string, choice: string }[] }} Reply */

/** Claude Code shows no question that is longer. */
const MAX_QUESTION = 2000

/** The commands that Claude Code has just said it would run as they are, unasked. @type {Set<string>} */
const passed = new Set()
let hasTerminal = false

/**
 * @param {Engine} $
 * @param {{ isInteractive: boolean }} session
 */
export function serveApproval($, { isInteractive }) {
  hasTerminal = isInteractive
  methods.mayRead = async ({ path }) => (await $.tool.check({ tool: 'Read', input: { file_path: path } })).decision === 'allow'
}

/**
 * Whether Claude Code would run this very command unasked and unconfined. It is put to every rule and hook as a call
 * of the agent's own, and turned back just before it would run.
 * @param {Engine} $
 * @param {string} command
 * @param {string | undefined} agentId
 */
export async function runsUnasked($, command, agentId) {
  const sandbox = /** @type {{ enabled?: boolean } | undefined} */ (await $.settings.read({ key: 'sandbox' }))
  if (sandbox?.enabled || (await $.tool.check({ tool: 'Bash', input: { command } })).decision !== 'allow') return false
  await $.agent.call({ tool: 'Bash', input: { command }, agentId })
  return passed.delete(command)
}

/**
 * The verdict on a call that this mod made. A command is only ever tried, never run.
 * @param {ToolCheckInput} e
 * @param {ToolCheckResult} verdict
 * @returns {ToolCheckResult}
 */
export function turnBack(e, verdict) {
  if (e.tool !== 'Bash' || !e.tool_use_id) return verdict
  if (verdict.decision === 'allow') passed.add(/** @type {{ command: string }} */ (e.input).command)
  return { decision: 'deny', reason: 'delay only asked whether this would be allowed' }
}

/**
 * Puts the courier's question in Claude Code's own dialog, and returns the choice.
 * @param {Engine} $
 * @param {Reply} reply
 */
export async function choose($, { question = '', options = [] }) {
  if (question.length > MAX_QUESTION) throw new Error('this is too long for the user to be asked, so nothing was stored; put the command in a script')
  const answer = await $.ui.ask(question, { header: 'delay', options: options.map(({ label }) => label) }).catch(() => undefined)
  if (answer === undefined) return hasTerminal ? 'decline' : 'nobody'
  const chosen = options.find(({ label }) => label.toLowerCase() === answer.trim().toLowerCase())
  if (!chosen) throw new Error(`the user did not approve, so nothing was stored. They said: ${answer}`)
  return chosen.choice
}
