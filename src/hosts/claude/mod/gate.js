// Puts each call of a limited turn to the courier. A call of any other turn goes on at once.

import { messageOf } from './calls.js'
import { call } from './courier.js'
import { limitsOn, noteJob } from './limits.js'
import { stopTurn } from './pauses.js'
import { sessionHad } from './place.js'

/** @import { EngineInterface as Engine, ToolCallInput, ToolCallResult, ToolCheckInput, ToolCheckResult } from 'claude-code' */

export const NO_DIALOG = "delay: this needs the user's approval, which a woken turn can't ask for"

/** The ids of the running calls that a grant has allowed. @type {Set<string>} */
const granted = new Set()
/** The ids of those that passed the gate, and that Claude Code would not run unasked. @type {Set<string>} */
const unasked = new Set()
/** The attempt whose latest call the gate left to Claude Code, as it does under `--allow session`. @type {string | undefined} */
let unlimited

/**
 * A call's own arguments, without what Claude Code puts beside them.
 * @param {ToolCallInput} e
 */
export function inputOf(e) {
  const { tool: _tool, tool_use_id: _id, agentId: _agent, requestMeta: _meta, ...input } = e
  return input
}

/**
 * Whether the limits hold. If that can't be known, they do.
 * @param {Engine} $
 * @param {string | undefined} agentId
 */
export function isLimited($, agentId) {
  return limitsOn($, agentId).then(Boolean, () => true)
}

/**
 * Whether Claude Code must not ask the user about the running call. If that can't be known, it must not.
 * @param {Engine} $
 * @param {string | undefined} agentId
 */
export function mayNotAsk($, agentId) {
  return limitsOn($, agentId).then(limits => limits !== undefined && limits.attempt !== unlimited, () => true)
}

/**
 * At its timeout Claude Code moves a command to the background, where it would outlive the turn.
 * @param {Engine} $
 * @param {ToolCallResult} ran
 * @returns {Promise<ToolCallResult>}
 */
async function withNothingLeft($, ran) {
  const result = /** @type {{ backgroundTaskId?: string, backgroundedByUser?: boolean } | undefined} */ (ran.result)
  if (!result?.backgroundTaskId || result.backgroundedByUser) return ran
  await $.tool.call({ tool: 'TaskStop', task_id: result.backgroundTaskId })
  return { deny: "delay: the command was stopped at its timeout, since a woken turn can't leave one running" }
}

/**
 * @param {ToolCallResult} ran
 * @param {boolean} wasInDoubt Claude Code's rules did not allow the call outright.
 */
function isRefusal(ran, wasInDoubt) {
  return ran.deny !== undefined || (wasInDoubt && ran.isError === true && !ran.text?.startsWith('Exit code'))
}

/**
 * @param {Engine} $
 * @param {ToolCallInput} e
 * @param {() => Promise<ToolCallResult>} run
 * @returns {Promise<ToolCallResult>}
 */
export async function gate($, e, run) {
  const limits = await limitsOn($, e.agentId)
  if (!limits) {
    const ran = await run()
    const begun = /** @type {Record<string, unknown> | undefined} */ (ran.result)
    const job = begun?.backgroundTaskId ?? begun?.taskId ?? begun?.agentId
    if (typeof job === 'string') await noteJob($, job)
    return ran
  }
  const question = { ...limits, tool: e.tool, input: inputOf(e) }
  const answer = await call($, 'gate', question).catch(error => ({ reason: `the gate failed (${messageOf(error)})` }))
  unlimited = answer?.open ? limits.attempt : undefined
  if (answer?.stop) stopTurn($)
  if (answer?.allowed !== true) return { deny: `delay: ${answer?.reason ?? 'the gate gave no answer'}` }
  if (answer.open) {
    const ran = sessionHad(e.tool) ? await run() : { deny: 'delay: this session did not have that tool' }
    if (isRefusal(ran, unasked.delete(e.tool_use_id))) await call($, 'neededApproval', question).catch(() => {})
    return ran
  }
  if (answer.granted) granted.add(e.tool_use_id)
  try {
    return await withNothingLeft($, await run())
  } finally {
    granted.delete(e.tool_use_id)
    if (unasked.delete(e.tool_use_id)) await call($, 'neededApproval', question).catch(() => {})
  }
}

/**
 * Whether the user, a hook or the organisation wants this asked, and not merely the session's mode.
 * @param {ToolCheckResult} verdict
 */
export const isInsisted = verdict => Boolean(verdict.rule ?? verdict.hook ?? verdict.plugin ?? verdict.setting ?? verdict.ceiling)

/**
 * Nobody may be there to answer a question, so the grant does.
 * @param {Engine} $
 * @param {ToolCheckInput} e
 * @param {ToolCheckResult} verdict
 * @returns {Promise<ToolCheckResult>}
 */
export async function answerForGrant($, e, verdict) {
  const id = e.tool_use_id ?? ''
  if (unlimited && verdict.decision !== 'allow' && (await limitsOn($, e.agentId))?.attempt === unlimited) unasked.add(id)
  if (verdict.decision !== 'ask' || !(await mayNotAsk($, e.agentId))) return verdict
  if (granted.has(id) && !isInsisted(verdict)) return { decision: 'allow' }
  unasked.add(id)
  return { decision: 'deny', reason: NO_DIALOG }
}
