// The agent's tools, and the question that `delay_poll` puts to the user.

import { directoryOf, rootOf } from './agents.js'

/** @import { Agent, Context, Execution, Parts } from './dsh.js' */

const LOOK_MS = 500
/** Long enough for a page to reload. */
const LOOKS_WITHOUT_PAGE = 10

/**
 * Whether DSH would run any command of this agent's unasked and unconfined. What it doesn't say counts as no.
 * @param {Context} ctx
 * @param {Agent} agent
 */
function runsAnything(ctx, agent) {
  const { session } = agent
  const isUnconfined = ctx.get('sandboxPolicy')?.resolve({ session }).mode === 'danger-full-access'
  // Under this preset a reviewer passes or questions each command.
  const isReviewed = ctx.get('permissionPresets')?.current(session) === 'auto'
  return isUnconfined && !isReviewed && ctx.tools.get('bash', agent) !== undefined
}

/**
 * Asks about one call in DSH's own prompt, and returns why it may not go on, if so.
 * @param {Context} ctx
 * @param {Agent} agent
 * @param {Execution} execution
 * @param {string} question
 */
async function objection(ctx, agent, { name, callId, signal }, question) {
  const approval = ctx.get('approval')
  if (!approval || approval.effectivePolicy(agent.session) === 'never') return 'nobody can be asked, as approval prompts are off in this session'

  // DSH itself would wait for ever for a page to open.
  const deserted = new AbortController()
  let looks = 0
  const timer = setInterval(() => {
    looks = ctx.get('typertGateway')?.hasLiveClient() ? 0 : looks + 1
    if (looks >= LOOKS_WITHOUT_PAGE) deserted.abort()
  }, LOOK_MS)
  const request = { agent, toolName: name, callId, reason: question, signal: AbortSignal.any([signal, deserted.signal]) }
  const answer = await approval.request(request).finally(() => clearInterval(timer))
  if (answer === 'allowed-once') return undefined
  if (answer === 'unavailable' || deserted.signal.aborted) return "nobody can be asked, as DSH's page is not open"
  return 'the user did not give it'
}

/**
 * @param {unknown} _input
 * @param {string} text
 */
const render = (_input, text) => [{ type: 'text', text }]

/**
 * @param {Context} ctx
 * @param {Parts} parts
 * @param {{ name: string }[]} tools
 */
export function addTools(ctx, { courier, limits }, tools) {
  /**
   * @param {unknown} input
   * @param {Execution} execution
   */
  async function execute(input, execution) {
    const { agent, name } = execution
    if (!agent) throw new Error(`${name} needs a session`)
    const dir = await directoryOf(ctx, agent)
    const call = { session: rootOf(ctx, agent).id, dir, attempt: limits.of(agent)?.attempt, tool: name, input }
    const { text, question } = await courier.call('tool', { ...call, approved: runsAnything(ctx, agent) })
    if (question === undefined) return text
    const why = await objection(ctx, agent, execution, question)
    if (why) throw new Error(`this call needs the user's approval, and ${why}, so nothing was stored`)
    const stored = await courier.call('tool', { ...call, approved: true })
    return stored.text
  }

  for (const tool of tools) ctx.tools.register({ ...tool, output: { schema: { type: 'string' }, render }, execute })
}
