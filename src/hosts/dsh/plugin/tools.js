// The agent's tools, and the one question that they put to the user.

import { directoryOf, isPageOpen, rootOf } from './agents.js'
import { codeOf } from './courier.js'

/** @import { Agent, Context, Execution, Parts } from './dsh.js' */
/** @typedef {{ question: string, command?: string, options: { label: string, choice: string }[] }} Question */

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
 * Only a dialog's detail scrolls. That is Markdown, so the text goes in a fence that it can't close.
 * @param {string} text
 */
function inParts(text) {
  const lines = text.split('\n')
  const question = lines.pop() ?? ''
  const fence = '`'.repeat(Math.max(3, ...(text.match(/`+/g) ?? []).map(run => run.length + 1)))
  return { question, detail: [fence, ...lines, fence].join('\n') }
}

/**
 * Puts the courier's question in DSH's own dialog, and returns the choice.
 * @param {Context} ctx
 * @param {Agent} agent
 * @param {AbortSignal} signal
 * @param {Question} asked
 */
async function choose(ctx, agent, signal, { question, command, options }) {
  const dialogs = ctx.get('userQuestions')
  const mayLeaveSandbox = ctx.get('approval')?.effectivePolicy(rootOf(ctx, agent).session) === 'ask'
  if (!dialogs || (command !== undefined && !mayLeaveSandbox)) return 'nobody'

  // DSH itself would wait for ever for a page to open.
  const deserted = new AbortController()
  let looks = 0
  const timer = setInterval(() => {
    looks = isPageOpen(ctx) ? 0 : looks + 1
    if (looks >= LOOKS_WITHOUT_PAGE) deserted.abort()
  }, LOOK_MS)
  const questions = [{ id: 'delay', header: 'delay', ...inParts(question), options: options.map(({ label }) => ({ label })) }]
  let answer
  try {
    answer = await dialogs.ask({ questions, agent: rootOf(ctx, agent), signal: AbortSignal.any([signal, deserted.signal]) })
  } catch (error) {
    return deserted.signal.aborted || codeOf(error) === 'NO_PROVIDER' ? 'nobody' : 'decline'
  } finally {
    clearInterval(timer)
  }
  const { selected, custom } = answer.answers[0] ?? {}
  const said = (custom || selected?.[0])?.trim().toLowerCase()
  const chosen = options.find(({ label }) => label.toLowerCase() === said)
  if (custom && !chosen) throw new Error(`the user did not approve, so nothing was stored. They said: ${custom}`)
  return chosen?.choice ?? 'decline'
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
    const { agent, name, signal } = execution
    if (!agent) throw new Error(`${name} needs a session`)
    const dir = await directoryOf(ctx, agent)
    const call = { session: rootOf(ctx, agent).id, dir, attempt: limits.of(agent)?.attempt, tool: name, input, approved: runsAnything(ctx, agent) }
    const reply = await courier.call('tool', call)
    if (reply.question === undefined) return reply.text
    const stored = await courier.call('tool', { ...call, choice: await choose(ctx, agent, signal, reply) })
    return stored.text
  }

  for (const tool of tools) ctx.tools.register({ ...tool, output: { schema: { type: 'string' }, render }, execute })
}
