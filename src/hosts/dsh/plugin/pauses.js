// Reports what each session is doing, holds steps while it is paused, and carries out a forced stop.

import { randomUUID } from 'node:crypto'
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as rest } from 'node:timers/promises'

/** @import { Agent, Context } from './dsh.js' */
/** @import { Courier } from './courier.js' */
/** @typedef {{ run: string, busy: boolean, forced: boolean }} Activity */

const HOLD_RETRIES = 3

export class Pauses {
  /** By the id of a session that is nobody's subagent. @type {Map<string, Activity>} */
  #activities = new Map()
  /** Gives a continuation its id, and so its limits. @type {(agent: Agent) => string} */
  continuationId = () => randomUUID()

  /**
   * @param {Context} ctx
   * @param {Courier} courier
   */
  constructor(ctx, courier) {
    this.ctx = ctx
    this.courier = courier
    ctx.on('agent/created', () => this.report())
    ctx.on('agent/status', () => this.report())
    ctx.on('agent/disposed', ({ agent }) => this.report(agent))
    // A user who types into a stopped session has taken over from the pause.
    ctx.on('agent/inbox/claimed', ({ agent, message }) => {
      if (message.source.kind === 'user' && this.isForced(agent.id)) this.#endRun(agent.id)
    })
    ctx.on('session/event', ({ id }, { type, data }) => {
      if (type === 'turn/end' && data.reason?.kind === 'aborted' && !this.isForced(id)) this.#endRun(id)
    })
    ctx.on('agent/pre-step', async ({ agent, messages, step, signal }, next) => {
      await this.#hold(this.root(agent).id, signal)
      // This step has taken its messages from the inbox already, and a forced stop must keep them.
      if (signal.aborted && this.isForced(agent.id)) {
        for (const message of messages.toReversed()) agent.inbox.prepend(step === 1 ? 'next-turn' : 'next-step', message)
      }
      return next()
    })
    courier.methods.force = ({ session }) => this.#force(session)
    courier.methods.goOn = ({ session, text }) => this.#goOn(session, text)
  }

  /**
   * The agent whose session a subagent works for; any other agent is its own.
   * @param {Agent} agent
   * @returns {Agent}
   */
  root(agent) {
    const { origin, parentSession } = agent.session.header
    const parent = origin === 'subagent' && parentSession ? this.ctx.agents.get(parentSession) : undefined
    return parent ? this.root(parent) : agent
  }

  /** @param {string} id */
  isForced(id) {
    return this.#activities.get(id)?.forced ?? false
  }

  /** @param {Agent} [leaving] */
  report(leaving) {
    const agents = this.ctx.agents.list().filter(agent => agent !== leaving)
    const busy = new Set(agents.filter(agent => agent.status === 'running').map(agent => this.root(agent).id))
    const roots = agents.filter(agent => agent.session.header.origin !== 'subagent')
    this.#activities = new Map(
      roots.map(({ id }) => {
        const before = this.#activities.get(id)
        const goesOn = before && (before.forced || before.busy || !busy.has(id))
        return [id, { run: goesOn ? before.run : randomUUID(), busy: busy.has(id), forced: before?.forced ?? false }]
      }),
    )
    const sessions = roots.map(({ id, session }) => ({ session: id, dir: session.header.cwd, ...this.#activities.get(id) }))
    this.courier.notify('sessions', sessions)
  }

  /** @param {string} id */
  #endRun(id) {
    const activity = this.#activities.get(id)
    if (!activity) return
    Object.assign(activity, { run: randomUUID(), forced: false })
    this.report()
  }

  /**
   * A courier that is restarted keeps the hold. One that can't run must not block the user's work.
   * @param {string} session
   * @param {AbortSignal} signal
   */
  async #hold(session, signal) {
    const file = join(this.courier.store, 'pauses', `dsh-${session}.json`)
    for (let failures = 0; failures < HOLD_RETRIES && existsSync(file) && !signal.aborted; ) {
      const started = Date.now()
      try {
        return await this.courier.call('boundary', { session }, signal)
      } catch {
        failures = Date.now() - started > 1000 ? 0 : failures + 1
        if (!signal.aborted) await rest(200)
      }
    }
  }

  /** @param {string} id */
  #force(id) {
    const activity = this.#activities.get(id)
    if (!activity?.busy && !activity?.forced) return 'nothing'
    activity.forced = true
    // A subagent in the background is held at its next step instead: cancelling would end it for good.
    this.ctx.agents.get(id)?.cancel({ kind: 'user' }, { keepInbox: true })
    return 'cancelled'
  }

  /**
   * @param {string} id
   * @param {string} text
   */
  #goOn(id, text) {
    const [agent, activity] = [this.ctx.agents.get(id), this.#activities.get(id)]
    if (!agent || !activity?.forced) return
    const source = { kind: 'plugin:delay-resume', form: 'notice', summary: 'Resumed after a pause' }
    agent.followup({ id: this.continuationId(agent), role: 'user', content: [{ type: 'text', text }], source })
    const current = this.#activities.get(id)
    if (current) current.forced = false
  }
}
