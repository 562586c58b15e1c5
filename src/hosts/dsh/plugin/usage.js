// Tells the courier when the model refuses to serve a session, and when it serves it again.

import { parentOf } from './agents.js'
import { turnsOf } from './log.js'
import { endOfError } from './wakes.js'

/** @import { Agent, Context, Parts } from './dsh.js' */

/**
 * @param {Context} ctx
 * @param {Parts} parts
 */
export function followUsage(ctx, { courier }) {
  /** The sessions whose running turn has had a reply. @type {Set<string>} */
  const served = new Set()

  /**
   * @param {Agent} agent
   * @param {object} end
   */
  async function reportFailure({ id, session }, end) {
    const [turn] = turnsOf(session)
    await courier.call('stalled', { session: id, dir: ctx.workingDirectory.get(session), attempt: turn?.limit?.attempt, end })
  }

  ctx.on('session/event', ({ id }, event) => {
    const agent = ctx.agents.get(id)
    if (!agent || parentOf(ctx, agent)) return
    if (event.type === 'assistant/message' && !served.has(id)) {
      served.add(id)
      courier.notify('replied', { session: id })
    }
    if (event.type !== 'turn/end') return
    served.delete(id)
    const { kind, error } = event.data.reason
    if (kind === 'error') reportFailure(agent, endOfError(error, event.time)).catch(() => {})
  })
}
