// Holds each loop between two steps while the session is paused, and cancels its step for a forced pause.
//
// A forced pause does not end the turn, so the turn keeps its limits and nothing that is queued gets ahead of it.

import { work } from './conversation.js'
import { call, callUntil, methods } from './courier.js'
import { isTyped } from './limits.js'
import { patiently } from './patience.js'

/** @import { EngineInterface as Engine, PromptSubmitInput, ToolCallInput, ToolCallResult, TurnStepChunk, TurnStepInput, TurnStepResult } from 'claude-code' */

const HOLD_RETRIES = 3
const MAIN = 'main'
const BREAK_TOOL = 'mcp__delay__delay_list'
const BREAK_ID = 'toolu_delay_pause_'
const CANCELLED = { deny: 'delay: the user cancelled this call with a pause; it may have done part of its work' }

const STOPPED = { deny: 'delay: this call was stopped with its wake; it may have done part of its work' }
/** How long a call that is stopped has to end. */
const STOP_MS = 3000

/** Where the courier keeps a file for each paused session. @type {string | undefined} */
let folder
/** The run in which steps are being cancelled. @type {string | undefined} */
let forcedRun
/** Cancels one running call or model request each. @type {Set<() => void>} */
const running = new Set()
/** Stops one running call each, and settles once it has ended. @type {Set<() => Promise<unknown>>} */
const calls = new Set()
/** The loops whose step was cancelled, and which have yet to be told to go on. @type {Set<string>} */
const cancelled = new Set()
let continuation = ''
/** How many messages the user has typed into running turns. */
let typedCount = 0

const isForced = () => forcedRun === work.run

/**
 * Ends the running turn. Aborting alone would move a running command to the background.
 * @param {Engine} $
 */
export async function stopTurn($) {
  const { turnId } = work
  if (!turnId) return
  work.isStopped = true
  const late = new Promise(resolve => $.clock.after(STOP_MS, () => resolve(undefined)))
  await Promise.race([Promise.allSettled([...calls].map(stop => stop())), late])
  await $.turn.abort({ turnId }).catch(() => {})
}

export function servePauses() {
  methods.pauses = where => (folder = where.folder)
  methods.force = () => {
    if (!isForced() && running.size === 0) return work.busy ? 'unstoppable' : 'nothing'
    forcedRun = work.run
    for (const cancel of running) cancel()
    return 'cancelled'
  }
  methods.goOn = ({ text }) => {
    continuation = text
    forcedRun = undefined
  }
}

/**
 * Gives what `step` does, or nothing if it is cancelled first.
 * @template T
 * @param {string | undefined} agentId
 * @param {() => Promise<T>} step
 * @returns {Promise<T | undefined>}
 */
async function unlessCancelled(agentId, step) {
  const { promise, resolve } = Promise.withResolvers()
  const cancel = () => {
    if (isForced()) cancelled.add(agentId ?? MAIN)
    resolve(undefined)
  }
  if (isForced()) return void cancel()
  running.add(cancel)
  try {
    return await Promise.race([step(), promise])
  } finally {
    running.delete(cancel)
  }
}

/**
 * A courier that is restarted keeps the hold. One that can't run must not block the user's work.
 * Returns whether the session was paused.
 * @param {Engine} $
 * @param {AbortSignal} signal
 */
async function hold($, signal) {
  const session = await $.session.id()
  let wasHeld = false
  for (let failures = 0; failures < HOLD_RETRIES && !signal.aborted; ) {
    if (!folder || !(await $.fs.exists(`${folder}/claude-${session}.json`))) break
    wasHeld = true
    const since = Date.now()
    try {
      await patiently($, callUntil('boundary', { session }, signal))
      break
    } catch {
      failures = Date.now() - since > 1000 ? 0 : failures + 1
    }
  }
  forcedRun = undefined
  return wasHeld
}

/**
 * What the user types is taken into the turn after this point, so a correction is in the very next request.
 * @param {Engine} $
 * @param {string | undefined} agentId
 * @param {AbortSignal} signal
 * @param {{ additionalContext?: string[] }} result What the user's own hooks made of the calls.
 */
export async function holdAfterTools($, agentId, signal, result) {
  await hold($, signal)
  if (!cancelled.delete(agentId ?? MAIN) || !continuation) return result
  return { ...result, additionalContext: [...(result.additionalContext ?? []), continuation] }
}

/**
 * Ends a reply with a call that does nothing. The turn then goes on through the point after tools, which is the only
 * one where Claude Code takes in what the user has typed.
 * @param {TurnStepInput} step
 * @param {number} block The reply's first unused block.
 * @returns {Generator<TurnStepChunk, TurnStepResult>}
 */
function* breakOff({ turnId, index }, block) {
  yield { kind: 'tool', index: block, id: `${BREAK_ID}${crypto.randomUUID().replaceAll('-', '')}`, name: BREAK_TOOL }
  yield { kind: 'input', index: block, json: '{}' }
  yield { kind: 'stop', stopReason: 'tool_use', usage: null }
  return { turnId, index, answer: '', toolUses: [{ name: BREAK_TOOL, input: {} }], stopReason: 'tool_use', usage: null }
}

/**
 * The answer to the call that `breakOff` makes up, or nothing for any other.
 * @param {ToolCallInput} e
 */
export const answerBreak = e => (e.tool_use_id.startsWith(BREAK_ID) ? { result: 'The user paused the turn here.' } : undefined)

/**
 * Sends a model request once the session is not paused, and ends its reply early at a forced pause.
 * @param {Engine} $
 * @param {TurnStepInput} step
 * @param {AbortSignal} signal
 * @param {() => Promise<void>} prepare What is typed during this, too, is missing from the request.
 * @param {() => AsyncGenerator<TurnStepChunk, TurnStepResult>} send
 * @returns {AsyncGenerator<TurnStepChunk, TurnStepResult>}
 */
export async function* request($, step, signal, prepare, send) {
  const typedBefore = typedCount
  await prepare()
  const wasHeld = await hold($, signal)
  cancelled.delete(step.agentId ?? MAIN)
  // The request is made up already, and lacks what was typed meanwhile.
  if (wasHeld && !step.agentId && typedCount > typedBefore) return yield* breakOff(step, 0)
  const reply = send()
  let blocks = 0
  for (;;) {
    const piece = await unlessCancelled(step.agentId, () => reply.next())
    if (!piece) return yield* breakOff(step, blocks)
    if (piece.done) return piece.value
    if ('index' in piece.value) blocks = piece.value.index + 1
    yield piece.value
  }
}

/**
 * @param {ToolCallInput} e
 * @param {() => Promise<ToolCallResult>} run
 */
export async function cancellable(e, run) {
  // A subagent's own steps are cancelled in place of the call that started it, which would end it for good.
  if (e.tool === 'Agent') return run()
  const { promise, resolve } = Promise.withResolvers()
  /** @type {Promise<ToolCallResult> | undefined} */
  let ran
  // Claude Code kills a command once a hook has answered in its place.
  const stop = async () => {
    resolve(STOPPED)
    await ran
  }
  calls.add(stop)
  const answer = unlessCancelled(e.agentId, () => Promise.race([(ran = run()), promise]))
  return (await answer.finally(() => calls.delete(stop))) ?? CANCELLED
}

/**
 * A user who types into a stopped session has taken over from the pause.
 * @param {Engine} $
 * @param {PromptSubmitInput} prompt
 */
export async function noteTyping($, { origin, turnId }) {
  if (!isTyped(origin)) return
  if (turnId) typedCount++
  if (isForced()) await call($, 'pause', { word: 'resume' })
}
