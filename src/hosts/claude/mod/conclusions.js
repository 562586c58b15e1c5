// Brings in what a wake concluded in another process, if the session was opened in the middle of that turn.

import { call } from './courier.js'
import { history } from './limits.js'

/** @import { EngineInterface as Engine } from 'claude-code' */

const LOOK_MS = 500
/** The first prompt waits for the first look. */
const PATIENCE_MS = 2000

/** @type {import('claude-code').Timer | undefined} */
let nextLook
/** A row for the model joins the conversation only with the next request. @type {Set<string>} */
const appended = new Set()

/**
 * The attempts whose end this conversation has not seen.
 * @param {Engine} $
 * @param {string[]} running Attempts of which it may not have seen the start either.
 */
async function unfinished($, running) {
  const limits = await history($)
  const told = await $.session.messages({ name: 'delay.told' })
  const attempts = new Set([...running, ...limits.flatMap(({ attempt }) => attempt ?? [])])
  for (const { attempt, end } of limits) if (attempt && end) attempts.delete(attempt)
  for (const row of Array.isArray(told) ? told : []) attempts.delete(/** @type {{ attempt: string }} */ (row.data).attempt)
  return [...attempts].filter(attempt => !appended.has(attempt))
}

/**
 * A headless process leaves before it can note its turn's end, so only the turn's own words show that it is all here.
 * @param {Engine} $
 * @param {string} line
 * @param {string} excerpt
 */
async function isSaid($, line, excerpt) {
  const messages = await $.session.messages()
  const start = messages.findLastIndex(({ role, text }) => role === 'user' && text.startsWith(line))
  return start >= 0 && messages.slice(start).some(({ role, text }) => role === 'assistant' && text.includes(excerpt))
}

/**
 * Returns the attempts that are still running.
 * @param {Engine} $
 * @param {string[]} watched
 * @returns {Promise<string[]>}
 */
async function look($, watched) {
  const { running, conclusions } = await call($, 'missed', { attempts: await unfinished($, watched) }, PATIENCE_MS)
  for (const { attempt, line, excerpt, notice, text } of conclusions) {
    // A turn that was moved here may have ended meanwhile.
    if (!(await unfinished($, watched)).includes(attempt)) continue
    appended.add(attempt)
    if (await isSaid($, line, excerpt)) continue
    await $.session.append({ message: { type: 'user', name: 'delay.told', content: [{ type: 'text', text }], data: { attempt } } })
    $.ui.log(notice)
  }
  return running
}

/**
 * Looks now, and again for as long as a wake of this session runs.
 * @param {Engine} $
 * @param {string[]} watched
 */
export async function catchUp($, watched = []) {
  nextLook?.cancel()
  const session = await $.session.id()
  const running = await look($, watched).catch(() => watched)
  if (running.length === 0) return
  nextLook = $.clock.after(LOOK_MS, async () => {
    if ((await $.session.id()) === session) await catchUp($, running)
  })
}
