// Reports what each session is doing, holds steps while it is paused, and carries out a forced stop.

import { randomUUID } from 'node:crypto'
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as rest } from 'node:timers/promises'
import { rootOf } from './agents.js'
import { turnsOf } from './log.js'
import { continuation } from './messages.js'

/** @import { Agent, Context, Limit, Parts } from './dsh.js' */
/** @typedef {{ run: string, busy: boolean }} Activity */
/**
 * A forced pause. It has a `cancelled` turn unless it came between two turns.
 * @typedef {{ cancelled?: { limit?: Limit } }} Forced
 */

const HOLD_RETRIES = 3

export class Pauses {
  /** By the id of a session that is nobody's subagent. @type {Map<string, Activity>} */
  #activities = new Map()
  /** By session id. @type {Map<string, Forced>} */
  #forced = new Map()
  /** The sessions whose turn a forced pause has cancelled, until that turn has ended. @type {Set<string>} */
  #stopping = new Set()

  /**
   * @param {Context} ctx
   * @param {Pick<Parts, 'courier' | 'inboxes' | 'limits'>} parts
   */
  constructor(ctx, { courier, inboxes, limits }) {
    this.ctx = ctx
    this.courier = courier
    this.inboxes = inboxes
    this.limits = limits
    ctx.on('agent/created', () => this.report())
    ctx.on('agent/status', () => this.report())
    ctx.on('agent/disposed', ({ agent }) => {
      this.#forced.delete(agent.id)
      this.report(agent)
    })
    // A user who types into a stopped session has taken over from the pause.
    inboxes.onTyped = agent => {
      if (this.isForced(agent.id)) this.#endRun(agent.id)
    }
    ctx.on('session/event', ({ id }, event) => {
      if (event.type === 'working-directory/change') queueMicrotask(() => this.report())
      if (event.type !== 'turn/end') return
      const wasForced = this.#stopping.delete(id)
      if (event.data.reason.kind === 'aborted' && !wasForced) this.#endRun(id)
    })
    courier.methods.force = ({ session }) => this.#force(session)
    courier.methods.goOn = ({ session, text }) => this.#goOn(session, text)
  }

  /** @param {string} id */
  isForced(id) {
    return this.#forced.has(id)
  }

  /**
   * The limit of the turn that resuming would take up again.
   * @param {Agent} agent
   */
  cancelledLimit(agent) {
    return this.#forced.get(agent.id)?.cancelled?.limit
  }

  /**
   * The session stays paused, but resuming will not take up its cancelled turn.
   * @param {Agent} agent
   */
  abandonCancelled(agent) {
    this.#forced.set(agent.id, {})
  }

  /** @param {Agent} [leaving] */
  report(leaving) {
    const { ctx } = this
    const agents = ctx.agents.list().filter(agent => agent !== leaving)
    const busy = new Set(agents.filter(agent => agent.status === 'running').map(agent => rootOf(ctx, agent).id))
    const roots = agents.filter(agent => agent.session.header.origin !== 'subagent')
    this.#activities = new Map(
      roots.map(({ id }) => {
        const before = this.#activities.get(id)
        const goesOn = before && (this.isForced(id) || before.busy || !busy.has(id))
        return [id, { run: goesOn ? before.run : randomUUID(), busy: busy.has(id) }]
      }),
    )
    const sessions = roots.map(({ id, session }) => ({ session: id, dir: ctx.workingDirectory.get(session), ...this.#activities.get(id) }))
    this.courier.notify('sessions', sessions)
  }

  /** @param {string} id */
  #endRun(id) {
    this.#forced.delete(id)
    const activity = this.#activities.get(id)
    if (!activity) return
    activity.run = randomUUID()
    this.report()
  }

  /**
   * An agent that nobody pauses pays for one look at a file.
   * @param {Agent} agent
   */
  mayHold(agent) {
    return existsSync(join(this.courier.store, 'pauses', `dsh-${rootOf(this.ctx, agent).id}.json`))
  }

  /**
   * A courier that is restarted keeps the hold. One that can't run must not block the user's work.
   * @param {Agent} agent
   * @param {AbortSignal} signal
   */
  async hold(agent, signal) {
    let failures = 0
    while (failures < HOLD_RETRIES && this.mayHold(agent) && !signal.aborted) {
      const started = Date.now()
      try {
        await this.courier.call('boundary', { session: rootOf(this.ctx, agent).id }, signal)
        return
      } catch {
        failures = Date.now() - started > 1000 ? 0 : failures + 1
        if (!signal.aborted) await rest(200)
      }
    }
  }

  /** @param {string} id */
  #force(id) {
    if (this.isForced(id)) return 'cancelled'
    const agent = this.ctx.agents.get(id)
    // Cancelling a subagent in the background would end it for good.
    if (agent?.status !== 'running') return this.#activities.get(id)?.busy ? 'unstoppable' : 'nothing'
    const [turn] = turnsOf(agent.session)
    const cancelled = turn?.messages.length ? { limit: this.limits.of(agent) } : undefined
    this.#forced.set(id, { cancelled })
    this.#stopping.add(id)
    agent.cancel({ kind: 'user' }, { keepInbox: true })
    return 'cancelled'
  }

  /**
   * The cancelled work goes on before anything that was queued behind it.
   * @param {string} id
   * @param {string} text
   */
  #goOn(id, text) {
    const agent = this.ctx.agents.get(id)
    const forced = this.#forced.get(id)
    if (!agent || !forced) return
    const inbox = this.inboxes.of(agent)
    if (forced.cancelled) inbox.putFirst(continuation(text, forced.cancelled.limit))
    inbox.restart()
    this.#forced.delete(id)
  }
}
