// delay's own tools, as an agent calls them.

import { choose, runsUnasked } from './approval.js'
import { messageOf } from './calls.js'
import { call, notify } from './courier.js'
import { inputOf, isInsisted } from './gate.js'
import { limitsOn } from './limits.js'
import { patiently } from './patience.js'
import setup from './setup.js'

/** @import { EngineInterface as Engine, ToolCallInput, ToolCheckInput, ToolCheckResult } from 'claude-code' */
/** @import { Reply } from './approval.js' */

const PREFIX = 'mcp__delay__'
/** Claude Code gives up on a tool after 20 minutes. */
const SLICE_SECONDS = 18 * 60
const MAIN = 'main'

/** The loops whose running turn has begun a wait. @type {Set<string>} */
const waiting = new Set()
let hasSearch = false

/**
 * Loaded up front, or a woken turn would spend a model request on finding it.
 * @param {Engine} $
 * @param {{ name: string, description: string, parameters: Record<string, unknown> }} tool
 */
function offer($, { name, description, parameters }) {
  return $.tool.register({ name, description, inputSchema: parameters, isDeferred: false })
}

/**
 * Only a conversation that is woken pays for this tool's description.
 * @param {Engine} $
 */
export async function offerSearch($) {
  if (!hasSearch) await offer($, setup.search).catch(() => {})
  hasSearch = true
}

/** @param {Engine} $ */
export async function addTools($) {
  await Promise.allSettled([...setup.tools, setup.wait].map(tool => offer($, tool)))
}

/**
 * @param {Engine} $
 * @param {string} owner
 * @param {object} request
 * @returns {Promise<Reply>}
 */
function block($, owner, request) {
  waiting.add(owner)
  return patiently($, call($, 'wait', { ...request, owner, seconds: SLICE_SECONDS }, (SLICE_SECONDS + 30) * 1000))
}

/** @param {string | undefined} agentId Whose turn has ended. */
export function stopWaits(agentId) {
  const owner = agentId ?? MAIN
  if (waiting.delete(owner)) notify('stopWaits', { owner })
}

/**
 * @param {Engine} $
 * @param {ToolCallInput} e
 * @param {object} consent
 * @returns {Promise<Reply>}
 */
async function send($, e, consent) {
  const tool = e.tool.slice(PREFIX.length)
  if (tool === setup.search.name) return call($, 'search', { input: inputOf(e) })
  const request = { tool, input: inputOf(e), attempt: (await limitsOn($, e.agentId))?.attempt, ...consent }
  return tool === setup.wait.name ? block($, e.agentId ?? MAIN, request) : call($, 'tool', request)
}

/**
 * @param {Engine} $
 * @param {ToolCallInput} e
 */
async function runTool($, e) {
  let reply = await send($, e, {})
  const approved = reply.command !== undefined && (await runsUnasked($, reply.command, e.agentId).catch(() => false))
  if (approved) reply = await send($, e, { approved })
  if (reply.question !== undefined) reply = await send($, e, { approved, choice: await choose($, reply) })
  return reply.text
}

/**
 * @param {Engine} $
 * @param {ToolCallInput} e
 * @param {AbortSignal} signal
 */
export function answerTool($, e, signal) {
  const stop = () => stopWaits(e.agentId)
  signal.addEventListener('abort', stop)
  const ran = runTool($, e).finally(() => signal.removeEventListener('abort', stop))
  return ran.then(
    result => ({ result }),
    error => ({ deny: messageOf(error) }),
  )
}

/**
 * Our tools need no prompt: they are confined to this session's own tasks, and ask for themselves about a command or a grant.
 * @param {ToolCheckInput} e
 * @param {ToolCheckResult} verdict
 * @returns {ToolCheckResult}
 */
export function judgeOwnTool(e, verdict) {
  const isOurs = [...setup.tools, setup.search, setup.wait].some(({ name }) => e.tool === PREFIX + name)
  return isOurs && verdict.decision === 'ask' && !isInsisted(verdict) ? { decision: 'allow' } : verdict
}
