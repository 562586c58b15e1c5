// Holds each loop between two steps while the session is paused, and cancels its step for a forced pause.
//
// A forced pause does not end the turn, so the turn keeps its limits and nothing that is queued gets ahead of it.

import { work } from './conversation.js'
import { call, callUntil, methods } from './courier.js'
import { isTyped } from './limits.js'

/** @import { EngineInterface as Engine, PromptOrigin, ToolCallInput, ToolCallResult, TurnStepChunk, TurnStepInput, TurnStepResult } from 'claude-code' */

const HOLD_RETRIES = 3
const MAIN = 'main'
const CANCELLED = { deny: 'delay: the user cancelled this call with a pause; it may have done part of its work' }

/** Where the courier keeps a file for each paused session. @type {string | undefined} */
let folder
/** The run in which steps are being cancelled. @type {string | undefined} */
let forcedRun
/** Cancels one running call or model request each. @type {Set<() => void>} */
const running = new Set()
/** The loops whose step was cancelled, and which have yet to be told to go on. @type {Set<string>} */
const cancelled = new Set()
let continuation = ''
/** How the user can resume from here. */
let hint = 'run `delay resume` in another terminal'

const isForced = () => forcedRun === work.run

export function noteOwnCommand() {
  hint = 'type /delay resume'
}

/**
 * Ends the running turn. Aborting alone would move a running command to the background.
 * @param {Engine} $
 */
export async function stopTurn($) {
  const { turnId } = work
  if (!turnId) return
  work.isStopped = true
  for (const cancel of running) cancel()
  await $.turn.abort({ turnId }).catch(() => {})
}

/** @param {Engine} $ */
export function servePauses($) {
  methods.pauses = where => (folder = where.folder)
  methods.status = ({ text }) => $.ui.status(text ? `${text}; ${hint}` : undefined)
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
 * A hook has only seconds of its own, but its clock stands still while it reads from a child. So one is kept meanwhile.
 * @param {Engine} $
 * @param {Promise<unknown>} wait
 */
async function patiently($, wait) {
  const settled = wait.catch(() => {})
  const { token } = await $.process.open({ argv: ['cat'] })
  settled.then(() => $.process.close({ token })).catch(() => {})
  await $.process.read({ token }).catch(() => {})
  await wait
}

/**
 * A courier that is restarted keeps the hold. One that can't run must not block the user's work.
 * @param {Engine} $
 * @param {AbortSignal} signal
 */
async function hold($, signal) {
  const session = await $.session.id()
  for (let failures = 0; failures < HOLD_RETRIES && !signal.aborted; ) {
    if (!folder || !(await $.fs.exists(`${folder}/claude-${session}.json`))) break
    const since = Date.now()
    try {
      await patiently($, callUntil('boundary', { session }, signal))
      break
    } catch {
      failures = Date.now() - since > 1000 ? 0 : failures + 1
    }
  }
  forcedRun = undefined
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
 * A reply that was cut off is not the end of its turn. Gives nothing for any other.
 * @param {Engine} $
 * @param {string | undefined} agentId
 * @param {AbortSignal} signal
 */
export async function holdAfterCut($, agentId, signal) {
  if (!cancelled.delete(agentId ?? MAIN)) return undefined
  await hold($, signal)
  return continuation ? { block: continuation } : undefined
}

/**
 * Sends a model request once the session is not paused, and ends its reply early at a forced pause.
 * @param {Engine} $
 * @param {TurnStepInput} step
 * @param {AbortSignal} signal
 * @param {() => AsyncGenerator<TurnStepChunk, TurnStepResult>} send
 * @returns {AsyncGenerator<TurnStepChunk, TurnStepResult>}
 */
export async function* request($, { turnId, index, agentId }, signal, send) {
  await hold($, signal)
  cancelled.delete(agentId ?? MAIN)
  const reply = send()
  for (let piece; (piece = await unlessCancelled(agentId, () => reply.next())); ) {
    if (piece.done) return piece.value
    yield piece.value
  }
  yield { kind: 'stop', stopReason: 'end_turn', usage: null }
  return { turnId, index, answer: '', toolUses: [], stopReason: 'end_turn', usage: null }
}

/**
 * @param {ToolCallInput} e
 * @param {() => Promise<ToolCallResult>} run
 */
export async function cancellable(e, run) {
  // A subagent's own steps are cancelled in place of the call that started it, which would end it for good.
  return e.tool === 'Agent' ? run() : ((await unlessCancelled(e.agentId, run)) ?? CANCELLED)
}

/**
 * A user who types into a stopped session has taken over from the pause.
 * @param {Engine} $
 * @param {PromptOrigin} origin
 */
export async function releaseForTyping($, origin) {
  if (isForced() && isTyped(origin)) await call($, 'pause', { word: 'resume' })
}
