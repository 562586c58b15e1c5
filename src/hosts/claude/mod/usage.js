// What Claude Code does at a usage limit: it knows the reset, opens a menu, and goes on by itself afterwards.

import { call } from './courier.js'

/** @import { CommandRunResult, EngineInterface as Engine, PromptSubmitInput } from 'claude-code' */

/** Closes the limit's menu, while that is open. @type {(() => void) | undefined} */
let closeMenu
/** Whose work a limit has stopped since the user last spoke: theirs, or else only a wake's. @type {{ attempt?: string, isTakenUp?: boolean } | undefined} */
let stalled

/**
 * When the last of the used-up windows resets, in Unix milliseconds.
 * @param {Engine} $
 */
export async function resetTime($) {
  const { rateLimits } = await $.session.usage()
  const resets = rateLimits.flatMap(({ percentUsed, resetsAt }) => (percentUsed >= 100 && resetsAt ? [Date.parse(resetsAt)] : []))
  return resets.length > 0 ? Math.max(...resets) : undefined
}

/**
 * Keeps the means to close the menu, which would hold a wake until somebody came.
 * @param {() => Promise<CommandRunResult>} show
 * @returns {Promise<CommandRunResult>}
 */
export async function showMenu(show) {
  const { promise, resolve } = Promise.withResolvers()
  closeMenu = () => resolve({})
  try {
    return await Promise.race([show(), promise])
  } finally {
    closeMenu = undefined
  }
}

export function dismissMenu() {
  closeMenu?.()
}

/** @param {string | undefined} attempt The wake whose own turn has met a limit, if it was a wake's. */
export function noteStall(attempt) {
  if (!stalled || stalled.attempt) stalled = { attempt }
}

/** @param {string} attempt A wake that goes on with the work that a limit stopped. */
export function noteTakenUp(attempt) {
  stalled = { attempt, isTakenUp: true }
}

/**
 * Whether a prompt is Claude Code's own continuation of work that delay has gone on with, or will.
 * @param {Engine} $
 * @param {PromptSubmitInput} prompt
 */
export async function repeatsWake($, { origin, command }) {
  const { attempt, isTakenUp } = stalled ?? {}
  if (origin.kind === 'auto-continuation' || (origin.kind === 'composer' && !command)) stalled = undefined
  if (origin.kind !== 'auto-continuation' || !attempt) return false
  return isTakenUp || !(await call($, 'mayContinue', { attempt }).catch(() => false))
}
