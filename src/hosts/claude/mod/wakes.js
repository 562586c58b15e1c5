// Sends a wake's one line, shows the model its evidence once the courier has let it in, and follows its turn.

import { messageOf } from './calls.js'
import { work } from './conversation.js'
import { call, methods, notify } from './courier.js'
import { current, history, impose, isAttended, noteEnd } from './limits.js'
import { stopTurn } from './pauses.js'
import { takeFormerTools } from './place.js'
import { offerSearch } from './tools.js'
import { dismissMenu, noteStall, noteTakenUp, resetTime } from './usage.js'

/** @import { ClassicResult, EngineInterface as Engine, TurnCompleteInput } from 'claude-code' */
/** @import { End } from './limits.js' */

/** The next turn's start is not heard until this turn's end is, so a courier that hangs must not keep that long. */
const LAST_WORD_MS = 500
const TOO_MANY_REQUESTS = 429
/** @type {End} */
const STOPPED = { end: 'stopped', text: 'the turn was stopped in Claude Code' }

/** The lines that are on their way to a turn. @type {{ attempt: string, line: string, isClaimed: boolean }[]} */
let sent = []
/** How attempts ended in this process. @type {Map<string, End>} */
const ends = new Map()
/** The evidence of a wake that was claimed before its line came. @type {string | undefined} */
let evidence
/** The attempt whose turn was aborted for no known reason. @type {string | undefined} */
let cutShort
/** How the latest turn's model request failed. @type {End | undefined} */
let failure
/** On a managed machine, Claude Code keeps its `classic` events from a user's mod. */
let hearsClassic = false

export function noteClassicEvent() {
  hearsClassic = true
}

/**
 * @param {Engine} $
 * @param {string} attempt
 * @param {End} end
 */
async function finish($, attempt, end) {
  sent = sent.filter(wake => wake.attempt !== attempt)
  if (!ends.has(attempt)) ends.set(attempt, end)
  await noteEnd($, attempt, end)
}

/**
 * Returns the wake's evidence, with the limits in place. Throws if it must be turned away.
 * @param {Engine} $
 * @param {string} attempt
 * @param {'attended' | 'unattended'} process
 * @returns {Promise<string>}
 */
async function claim($, attempt, process) {
  const { text, continues, refusal } = await call($, 'claim', { attempt, audience: process === 'attended' ? 'user' : 'nobody' })
  if (typeof text !== 'string') throw new Error(refusal)
  if (continues) noteTakenUp(attempt)
  await impose($, attempt, process)
  return text
}

/**
 * A runner that resumes a closed session names the attempt, and sends its line only once that is claimed.
 * @param {Engine} $
 */
export async function claimAtStart($) {
  const attempt = await $.env.get('DELAY_ATTEMPT')
  if (attempt) {
    await $.env.set('DELAY_ATTEMPT', undefined)
    await takeFormerTools($)
    evidence = await claim($, attempt, 'unattended')
  }
  if ((await current($)).attempt) await offerSearch($)
}

/**
 * Where no hook will be asked for a claimed wake's evidence, adds it as a row that goes with the next request.
 * @param {Engine} $
 */
export async function addEvidenceUnasked($) {
  if (hearsClassic || !evidence) return
  const text = evidence
  evidence = undefined
  const { deny } = await $.session.append({ message: { type: 'user', content: [{ type: 'text', text }] } })
  if (deny) throw new Error(deny)
}

/**
 * @param {Engine} $
 * @param {string} attempt
 */
async function attemptStatus($, attempt) {
  if (sent.some(wake => wake.attempt === attempt)) return { stage: 'queued' }
  const limit = await current($)
  const end = ends.get(attempt) ?? (await history($)).findLast(earlier => earlier.attempt === attempt)?.end
  if (end) return { stage: 'ended', ...end }
  const isActive = work.busy || work.isArriving || (await $.session.info()).state?.status === 'busy'
  if (limit.attempt === attempt && isActive) return { stage: 'running' }
  // The turn may have ended since the first look.
  await finish($, attempt, cutShort === attempt ? STOPPED : { end: 'lost', text: 'Claude Code ended before the turn did' })
  return { stage: 'ended', ...ends.get(attempt) }
}

/**
 * Why a wake must wait. One that was queued would keep the user from moving the session, or be lost in the move.
 * @param {Engine} $
 */
async function obstacle($) {
  dismissMenu()
  const { state } = await $.session.info()
  if (state?.status === 'waiting') return 'waiting for its open session, which is asking its user something'
  return state?.status === 'idle' && !work.turnId && !work.isArriving ? null : 'waiting for its open session to finish its turn'
}

/**
 * @param {Engine} $
 * @param {{ attempt: string, line: string }} wake
 */
async function send($, { attempt, line }) {
  await offerSearch($)
  const isClaimed = !hearsClassic
  sent.push({ attempt, line, isClaimed })
  /** @param {string} why */
  const fail = why => finish($, attempt, { end: 'transient', text: `Claude Code did not take the wake: ${why}` })
  try {
    // Or else the line would start a turn with no limits.
    if (isClaimed) evidence = await claim($, attempt, 'attended')
    await addEvidenceUnasked($)
  } catch (error) {
    return fail(messageOf(error))
  }
  $.prompt.submit({ text: line }).then(
    ({ drop }) => (drop === undefined ? undefined : fail(drop)),
    error => fail(messageOf(error)),
  )
}

/** @param {Engine} $ */
export function serveWakes($) {
  methods.open = () => obstacle($)
  methods.wake = wake => send($, wake)
  methods.attemptStatus = ({ attempt }) => attemptStatus($, attempt)
  methods.withdraw = async ({ attempt }) => {
    const limit = await current($)
    if (limit.attempt === attempt && !limit.end) await stopTurn($)
  }
}

/**
 * @param {string} said
 * @returns {End}
 */
function failureIn(said) {
  if (said.includes('/login')) return { end: 'no_login', text: said }
  return { end: 'model_error', text: said, status: Number(said.match(/API Error: (\d{3})/)?.[1]) || undefined }
}

/**
 * @param {Engine} $
 * @param {TurnCompleteInput} turn
 * @returns {Promise<End>}
 */
async function endOf($, turn) {
  if (turn.reason === 'answer') return { end: 'completed', text: turn.answer }
  if (turn.reason === 'aborted') return STOPPED
  if (turn.reason === 'refusal') return { end: 'permanent', text: 'the model refused to answer' }
  const end = failure ?? failureIn(turn.answer)
  return end.end === 'model_error' ? { ...end, reset: await resetTime($) } : end
}

/**
 * @param {string} kind
 * @param {string} said
 */
export function noteFailure(kind, said) {
  if (kind === 'unknown') {
    failure = failureIn(said)
  } else if (kind === 'rate_limit') {
    failure = { end: 'model_error', text: said, status: TOO_MANY_REQUESTS }
  } else if (kind === 'authentication_failed') {
    failure = { end: 'no_login', text: said }
  } else {
    const passes = ['overloaded', 'server_error'].includes(kind)
    failure = { end: passes ? 'transient' : 'permanent', text: `the model request failed (${kind}): ${said.slice(0, 300)}` }
  }
}

/** @param {string} prompt */
export const isWakeLine = prompt => sent.some(({ line }) => line === prompt)

/**
 * Adds the evidence to a prompt that is a wake's line, or blocks it if the wake can't be claimed.
 * @param {Engine} $
 * @param {string} prompt
 * @param {Pick<ClassicResult, 'block' | 'additionalContext'>} result What the user's own hooks made of it.
 */
export async function withEvidence($, prompt, result) {
  noteClassicEvent()
  const wake = sent.find(({ line }) => line === prompt)
  if (result.block) return result
  try {
    if (wake && !wake.isClaimed) evidence = await claim($, wake.attempt, 'attended')
  } catch (error) {
    return { block: `delay turned this wake away: ${messageOf(error)}` }
  }
  const text = evidence
  evidence = undefined
  return text ? { ...result, additionalContext: [...(result.additionalContext ?? []), text] } : result
}

/** @param {Engine} $ */
export async function noteWakeStart($) {
  const { attempt } = await current($)
  failure = undefined
  sent = sent.filter(wake => wake.attempt !== attempt)
  if (cutShort) await finish($, cutShort, STOPPED)
  cutShort = undefined
}

/**
 * @param {Engine} $
 * @param {TurnCompleteInput} turn
 */
export async function noteWakeEnd($, turn) {
  const { attempt, end } = await current($)
  const ending = await endOf($, turn)
  if (ending.end === 'completed') notify('replied', { session: await $.session.id() })
  if (ending.reset || ending.status === TOO_MANY_REQUESTS) {
    noteStall(end ? undefined : attempt)
    await call($, 'stalled', { attempt, end: ending }, LAST_WORD_MS).catch(() => {})
  }
  if (!attempt || end) return
  // A turn that is moving must arrive with no end noted. If it is only over, `attemptStatus` says so once the session settles.
  if (turn.isAborted && !work.isStopped) {
    cutShort = attempt
    return
  }
  await finish($, attempt, ending)
  // The mod may be unloaded as soon as the turn is over. A runner reads the result of its own process.
  if (isAttended()) await call($, 'ended', { attempt, end: ending }, LAST_WORD_MS).catch(() => {})
}
