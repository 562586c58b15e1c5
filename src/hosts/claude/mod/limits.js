// Knows whether the conversation is limited: from the claim of a wake until a turn provably comes from the user.
//
// That is kept as a hidden row of the conversation, so it follows a move and a resume, and outlives this module.

import { work } from './conversation.js'
import { call } from './courier.js'

/** @import { EngineInterface as Engine, PromptOrigin } from 'claude-code' */
/** @typedef {{ end: string, text?: string, status?: number, reset?: number }} End */
/**
 * `attempt` is the wake whose limits hold, `end` how its own turn ended, and `jobs` the user's work in the background.
 * @typedef {{ attempt?: string, end?: End, jobs: string[] }} Limit
 */

const MAX_JOBS = 100

/** @type {{ session: string, limit: Promise<Limit> } | undefined} */
let known
/** The texts with which the user, or their own work, may be about to start a turn. @type {string[]} */
let ownPrompts = []
/** What the user's program or scheduled job has submitted for the next turn. @type {string[]} */
let submitted = []
/** What else last asked for a turn. */
let cause = 'the host'
/** The next turn is a wake's, whatever else is in it. */
let isWakeNext = false
/** This process was started for one wake, so nothing in it comes from the user. */
let isUnattended = false
/** Commands that the user typed, and that are running or that we have handed on. */
const typedCommands = { running: 0, handedOn: 0 }
/** The subagents that the user's own turns or commands started. @type {Set<string>} */
const ownAgents = new Set()

/**
 * Every state that the conversation has had since it was last compacted, oldest first.
 * @param {Engine} $
 */
export async function history($) {
  const rows = await $.session.messages({ name: 'delay.limit' })
  if (!Array.isArray(rows)) throw new Error(rows.deny)
  return rows.map(row => /** @type {Limit} */ (row.data))
}

/**
 * @param {Engine} $
 * @returns {Promise<Limit>}
 */
export async function current($) {
  const session = await $.session.id()
  if (known?.session !== session) known = { session, limit: history($).then(limits => limits.at(-1) ?? { jobs: [] }) }
  return known.limit.catch(error => {
    known = undefined
    throw error
  })
}

/**
 * @param {Engine} $
 * @param {Limit} limit
 */
async function save($, limit) {
  known = { session: await $.session.id(), limit: Promise.resolve(limit) }
  const { deny } = await $.session.append({ message: { type: 'system', name: 'delay.limit', content: [], data: limit } })
  if (deny) throw new Error(deny)
}

/**
 * Limits the conversation, from the turn that is about to begin.
 * @param {Engine} $
 * @param {string} attempt
 * @param {'attended' | 'unattended'} process
 */
export async function impose($, attempt, process) {
  isWakeNext = true
  isUnattended ||= process === 'unattended'
  await save($, { attempt, jobs: (await current($)).jobs })
}

/**
 * Notes the end of the wake's own turn, unless one is noted. The limits stay.
 * @param {Engine} $
 * @param {string} attempt
 * @param {End} end
 */
export async function noteEnd($, attempt, end) {
  const limit = await current($)
  if (limit.attempt !== attempt || limit.end) return
  isWakeNext = false
  await save($, { ...limit, end })
}

/**
 * Notes work in the background that the user's own turn or command has begun.
 * @param {Engine} $
 * @param {string} job
 */
export async function noteJob($, job) {
  const limit = await current($)
  await save($, { ...limit, jobs: [...limit.jobs, job].slice(-MAX_JOBS) })
}

/**
 * The limits on a call of this agent, or of the main conversation, if there are any.
 * @param {Engine} $
 * @param {string | undefined} agentId
 */
export async function limitsOn($, agentId) {
  if (agentId && ownAgents.has(agentId)) return undefined
  const { attempt, end } = await current($)
  return attempt ? { attempt, continued: end !== undefined } : undefined
}

export const isAttended = () => !isUnattended

/** @param {{ kind: string }} origin */
export const isTyped = origin => !isUnattended && ['composer', 'bridge', 'sdk'].includes(origin.kind)

/** @param {PromptOrigin} origin Where the command came from that is about to be run again under our name. */
export function noteHandingOn(origin) {
  if (isTyped(origin)) typedCommands.handedOn++
}

/**
 * The ways in: whether a row that may start a turn comes from the user, or from work that their own turn began.
 * @param {Engine} $
 * @param {import('claude-code').SessionAppendInput} row
 * @param {string} text
 */
async function isOwn($, { origin, door }, text) {
  if (isUnattended) return false
  if (isTyped(origin)) return true
  // The output of a command that the user ran with `!`.
  if (door === 'command' && text.startsWith('<bash-stdout>')) return true
  if (origin.kind === 'unclassified') return submitted.includes(door === 'command' ? (text.match(/<command-name>([^<]+)</)?.[1] ?? '') : text)
  if (origin.kind === 'plugin' && 'name' in origin && origin.name === 'delay' && door === 'command' && typedCommands.handedOn > 0) {
    typedCommands.handedOn--
    return true
  }
  // A hook that wakes the session sends such a notice too, but it can't choose how that begins.
  const job = origin.kind === 'task-notification' && text.match(/^<task-notification>\s*<task-id>([^<]+)</)?.[1]
  return Boolean(job && (await current($)).jobs.includes(job))
}

/**
 * A row from the SDK or from a scheduled job does not say so; its submission does. No limited turn can schedule a job,
 * so each is the user's.
 * @param {import('claude-code').PromptSubmitInput} prompt
 */
export function noteSubmission({ origin, command, text }) {
  if (origin.kind === 'sdk' || origin.kind === 'scheduled-trigger') submitted.push(command ? `/${command.name}` : text)
}

/**
 * @param {Engine} $
 * @param {import('claude-code').SessionAppendInput} row
 */
export async function noteRow($, row) {
  if (row.agentId) return
  const text = row.message.content.flatMap(block => (block.type === 'text' ? [String(block.text)] : [])).join('\n')
  if (text && (await isOwn($, row, text))) ownPrompts.push(text)
  else if (row.door === 'prompt') cause = row.origin.kind
}

/**
 * A command that the user typed may start a subagent with no turn before it.
 * @template T
 * @param {Engine} $
 * @param {import('claude-code').CommandRunInput} command
 * @param {() => Promise<T>} run
 */
export async function runCommand($, { origin, command }, run) {
  // Claude Code opens that menu by itself, in the user's name.
  if (!isTyped(origin) || command === 'rate-limit-options') return run()
  const before = new Set((await $.agent.list()).map(({ id }) => id))
  typedCommands.running++
  const result = await run().finally(() => typedCommands.running--)
  for (const { id } of (await $.agent.list()).filter(agent => !before.has(agent.id))) {
    ownAgents.add(id)
    await noteJob($, id)
  }
  return result
}

/**
 * Lifts the limits if the turn is the user's.
 * @param {Engine} $
 * @param {import('claude-code').TurnStartInput} turn
 */
export async function beginTurn($, { text, agentId }) {
  const { attempt, end, jobs } = await current($)
  if (agentId) {
    if (!attempt || (typedCommands.running > 0 && !work.turnId)) ownAgents.add(agentId)
    return
  }
  const isUsers = !isWakeNext && ownPrompts.some(prompt => text.startsWith(prompt) || text.endsWith(prompt))
  if (attempt && end && !isUsers) call($, 'continued', { attempt, cause }).catch(() => {})
  ownPrompts = []
  submitted = []
  cause = 'the host'
  isWakeNext = false
  if (attempt && isUsers) await save($, { jobs })
}

/**
 * Compaction drops the row.
 * @param {Engine} $
 */
export async function restore($) {
  const limit = await current($)
  if (limit.attempt && (await history($)).length === 0) await save($, limit)
}

/** For when rows come or go under the same session id, as in a resume or a rewind. */
export function forget() {
  known = undefined
}
