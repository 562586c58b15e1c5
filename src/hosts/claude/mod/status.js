// What the terminal shows unasked: a row for the pause and the waits, and a line on what happened meanwhile.

import { call, methods } from './courier.js'

/** @import { EngineInterface as Engine } from 'claude-code' */

/** Tasks often change in bursts. */
const SETTLE_MS = 100

/** How the pause stands, in the courier's words. @type {string | undefined} */
let pause
/** What the session is waiting for, likewise. @type {string | null} */
let waits = null
/** How the user can resume from here. */
let hint = 'run `delay resume` in another terminal'
let hasTerminal = false
let isLookPlanned = false

/** @param {Engine} $ */
function show($) {
  $.ui.status([pause && `${pause}; ${hint}`, waits].filter(Boolean).join(' · ') || undefined)
}

/** @param {Engine} $ */
export function noteOwnCommand($) {
  hint = 'type /delay resume'
  show($)
}

/** @param {Engine} $ */
export function refreshWaits($) {
  if (!hasTerminal || isLookPlanned) return
  isLookPlanned = true
  $.clock.after(SETTLE_MS, async () => {
    isLookPlanned = false
    waits = await call($, 'waits', {}).then(({ line }) => line, () => null)
    show($)
  })
}

/**
 * @param {Engine} $
 * @param {{ isInteractive: boolean }} session
 */
export function serveStatus($, { isInteractive }) {
  hasTerminal = isInteractive
  methods.changed = () => refreshWaits($)
  methods.status = ({ text }) => {
    pause = text
    show($)
  }
}

/** @param {Engine} $ */
export async function showNews($) {
  const news = hasTerminal && (await call($, 'news', {}))
  if (news) $.ui.log(news)
}
