// Tells the courier which session this process has open and whether it is at work, also after a move.

import { call, notify } from './courier.js'

/** @import { EngineInterface as Engine, TurnCompleteInput } from 'claude-code' */

/** Between one turn and the next that was queued, the session is idle for an instant. */
const GAP_MS = 200
/** A turn that is being moved to another process is aborted first, and nothing says why. */
const MOVE_MS = 5000
/** A turn that goes on in a new process does so as that starts. */
const ARRIVAL_MS = 3000

export const work = {
  /** Names the present stretch of work, or the last one. A pause belongs to it. */
  run: crypto.randomUUID(),
  busy: false,
  /** The main conversation's running turn. @type {string | undefined} */
  turnId: undefined,
  /** The user has stopped the latest turn, or we have. */
  isStopped: false,
  /** The conversation has just come from another process, and its turn may be about to go on. */
  isArriving: false,
}

/** Each loop's running turn, by its subagent's id if it has one. @type {Map<string | undefined, string>} */
const turns = new Map()
/** A step of a turn that was stopped may still come after its end. @type {string | undefined} */
let lastEnded
/** @type {import('claude-code').Timer | undefined} */
let settling
/** @type {Promise<unknown> | undefined} */
let arrival

/** @param {Engine} $ */
export async function report($) {
  notify('sessions', [{ session: await $.session.id(), dir: await $.session.root(), run: work.run, busy: work.busy }])
}

/**
 * Has the courier fetch the tasks and the pause that the conversation had before it moved here.
 * @param {Engine} $
 */
function arrive($) {
  arrival = call($, 'arrived', { run: work.run, busy: work.busy }).catch(() => {})
}

/**
 * Notes that a turn is running. Returns once any pause that came with the conversation is in place.
 * @param {Engine} $
 * @param {{ turnId: string, agentId?: string }} turn
 */
export async function noteTurn($, { turnId, agentId }) {
  if (turns.get(agentId) !== turnId && turnId !== lastEnded) {
    turns.set(agentId, turnId)
    settling?.cancel()
    if (!agentId) Object.assign(work, { turnId, isStopped: false })
    if (!work.busy) {
      Object.assign(work, { run: crypto.randomUUID(), busy: true })
      await report($)
    }
    if (work.isArriving) arrive($)
    work.isArriving = false
  }
  await arrival
}

/**
 * @param {Engine} $
 * @param {number} milliseconds
 */
function settleAfter($, milliseconds) {
  settling?.cancel()
  settling = $.clock.after(milliseconds, async () => {
    const { state } = await $.session.info()
    if (turns.size > 0) return
    // Between two turns of a subagent, say.
    if (state?.status === 'busy' && !work.isStopped) return settleAfter($, GAP_MS)
    Object.assign(work, { busy: false, isArriving: false })
    await report($)
  })
}

/** @param {Engine} $ */
export async function noteArrival($) {
  work.isArriving = true
  arrive($)
  settleAfter($, ARRIVAL_MS)
  // Until it has a row of its own, the session is not on disk, and could not be resumed if this process ended.
  await $.session.append({ message: { type: 'system', name: 'delay.arrived', content: [] } })
}

/**
 * The user's stop ends the run, and so its pause.
 * @param {Engine} $
 */
export async function noteStop($) {
  Object.assign(work, { run: crypto.randomUUID(), isStopped: true })
  await report($)
}

/**
 * @param {Engine} $
 * @param {TurnCompleteInput} turn
 */
export function noteTurnEnd($, { turnId, agentId, isAborted }) {
  if (turns.get(agentId) === turnId) turns.delete(agentId)
  lastEnded = turnId
  if (turnId === work.turnId) work.turnId = undefined
  settleAfter($, isAborted && !agentId && !work.isStopped ? MOVE_MS : GAP_MS)
}
