// What agents and users can call: delay's tools, and the command /delay.

import { messageOf } from './calls.js'
import { work } from './conversation.js'
import { call, methods } from './courier.js'
import { inputOf, isInsisted } from './gate.js'
import { limitsOn, noteHandingOn } from './limits.js'
import { noteOwnCommand } from './pauses.js'
import setup from './setup.js'

/** @import { CommandRunInput, EngineInterface as Engine, ToolCallInput, ToolCheckInput, ToolCheckResult } from 'claude-code' */

const PREFIX = 'mcp__delay__'
const YES = 'Yes, run it'

/** The commands that Claude Code has just said it would run as they are, unasked. @type {Set<string>} */
const passed = new Set()
let hasCommand = false
/** The arguments of a `/delay` that is for the kit's command. @type {string | undefined} */
let waitToHandOn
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
export async function addSurface($) {
  methods.mayRead = async ({ path }) => (await $.tool.check({ tool: 'Read', input: { file_path: path } })).decision === 'allow'
  await Promise.allSettled(setup.tools.map(tool => offer($, tool)))
  const command = { name: 'delay', description: 'Wait or poll; pause or resume the agent', argumentHint: 'DURATION | pause [force] | resume' }
  // Refused if the user or the project has a command of that name.
  hasCommand = await $.command.register({ ...command, immediate: true }).then(Boolean, () => false)
  if (hasCommand) noteOwnCommand($)
}

/**
 * Whether Claude Code would run this very command unasked and unconfined. It is put to every rule and hook as a call
 * of the agent's own, and turned back just before it would run.
 * @param {Engine} $
 * @param {string} command
 * @param {string | undefined} agentId
 */
async function runsUnasked($, command, agentId) {
  const sandbox = /** @type {{ enabled?: boolean } | undefined} */ (await $.settings.read({ key: 'sandbox' }))
  if (sandbox?.enabled || (await $.tool.check({ tool: 'Bash', input: { command } })).decision !== 'allow') return false
  await $.agent.call({ tool: 'Bash', input: { command }, agentId })
  return passed.delete(command)
}

/**
 * @param {Engine} $
 * @param {string} question
 */
async function approve($, question) {
  const answer = await $.ui.ask(`${question}\nAllow that?`, { header: 'delay', options: ['No', YES] }).catch(() => undefined)
  if (answer === YES) return
  if (answer !== undefined) throw new Error(`the user did not approve this check, so nothing was stored. They said: ${answer}`)
  throw new Error('the user dismissed the question or could not be asked, so nothing was stored. An unattended run needs DELAY_APPROVE=checks')
}

/**
 * @param {Engine} $
 * @param {ToolCallInput} e
 * @returns {Promise<string>}
 */
async function runTool($, e) {
  const tool = e.tool.slice(PREFIX.length)
  if (tool === setup.search.name) return (await call($, 'search', { input: inputOf(e) })).text
  const request = { tool, input: inputOf(e), attempt: (await limitsOn($, e.agentId))?.attempt }
  const { text, question, command } = await call($, 'tool', request)
  if (question === undefined) return text
  if (!(await runsUnasked($, command, e.agentId).catch(() => false))) await approve($, question)
  return (await call($, 'tool', { ...request, approved: true })).text
}

/**
 * @param {Engine} $
 * @param {ToolCallInput} e
 */
export function answerTool($, e) {
  return runTool($, e).then(
    result => ({ result }),
    error => ({ deny: messageOf(error) }),
  )
}

/**
 * Our tools need no prompt: they are confined to this session's own tasks, and `delay_poll` asks for itself.
 * @param {ToolCheckInput} e
 * @param {ToolCheckResult} verdict
 * @returns {ToolCheckResult}
 */
export function judgeOwnTool(e, verdict) {
  const isOurs = [...setup.tools, setup.search].some(({ name }) => e.tool === PREFIX + name)
  return isOurs && verdict.decision === 'ask' && !isInsisted(verdict) ? { decision: 'allow' } : verdict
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
 * Runs the kit's command, if a wait is to be handed on. Claude Code refuses that until our own command is over, and
 * a one-shot run ends soon after. In between, it waits while the command's row is added.
 * @param {Engine} $
 */
export function handOn($) {
  const args = waitToHandOn
  waitToHandOn = undefined
  if (args !== undefined) $.command.run({ command: 'delay:delay', args }).catch(error => $.ui.log(messageOf(error)))
}

/**
 * Answers `/delay`, or gives nothing if that is for somebody else's command of that name.
 * @param {Engine} $
 * @param {CommandRunInput} e
 */
export async function answerCommand($, { args, origin }) {
  const [, verb, rest] = args.match(/^\s*(pause|resume)\b(.*)$/is) ?? []
  if (verb) {
    const word = verb.toLowerCase() === 'resume' ? `resume${rest}` : rest
    const text = await call($, 'pause', { word }).then(status => status.text, messageOf)
    if (!work.turnId) return { text }
    // An answer in the conversation would show only after the turn, when it is no longer true.
    $.ui.toast(text)
    return {}
  }
  if (!hasCommand) return undefined
  noteHandingOn(origin)
  waitToHandOn = args
  // In the middle of a turn, the row may have to wait.
  $.clock.after(200, () => handOn($))
  return {}
}
