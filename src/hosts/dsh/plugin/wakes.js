// Sends wakes, claims them, and tells the courier how they stand.

import { isPageOpen } from './agents.js'
import { turnsOf } from './log.js'
import { isContinuation, isOurs, attemptOf, wakeLine } from './messages.js'

/** @import { Agent, Context, Limit, Parts, Refusal, Session } from './dsh.js' */
/** @import { LoggedTurn } from './log.js' */
/** @typedef {{ session: string, attempt: string }} About */
/** @typedef {{ end: string, text: string, status?: number, reset?: number }} End */

/** @type {Record<string, string | undefined>} */
const PERMANENT_REFUSALS = {
  'session/not-found': 'DSH has no such session',
  'session/agent-busy': "that session is a subagent's, and only its parent can be woken",
}
const BLOCKED = { end: 'transient', text: 'DSH blocked the turn, as it does in an archived session' }
const DELETED = { end: 'deleted', text: 'the user deleted the queued wake' }

/**
 * @param {Refusal} refusal
 * @returns {End}
 */
function endOfRefusal({ code, message }) {
  const text = PERMANENT_REFUSALS[code]
  return text ? { end: 'permanent', text } : { end: 'transient', text: `DSH could not open the session: ${message} (${code})` }
}

/**
 * @param {LoggedTurn['reason']['error']} error
 * @param {number | undefined} endedAt
 * @returns {End}
 */
export function endOfError(error, endedAt) {
  const text = error?.message ?? ''
  if (error?.code === 'MISSING_CREDENTIAL') return { end: 'no_login', text }
  const wait = error?.providerRetryAfterMs
  return { end: 'model_error', text, status: error?.status, reset: wait && endedAt ? endedAt + wait : undefined }
}

/**
 * @param {LoggedTurn} turn
 * @returns {End}
 */
function endOfTurn({ reason, endedAt, reply }) {
  // A stop is reported at once. So one that outlasted its process was a forced pause, which looks the same in the log.
  const isStop = reason.kind === 'aborted' && reason.reason?.kind === 'user' && (endedAt ?? 0) > performance.timeOrigin
  if (isStop) return { end: 'stopped', text: 'the user stopped the turn' }
  switch (reason.kind) {
    case 'completed':
      return { end: 'completed', text: reply ?? '' }
    case 'aborted':
    case 'interrupted':
      return { end: 'lost', text: 'DSH stopped during the turn' }
    case 'error':
      return endOfError(reason.error, endedAt)
    case 'blocked':
      return BLOCKED
    default:
      return { end: 'permanent', text: `the turn ended early: ${reason.kind}` }
  }
}

/**
 * @param {Limit | undefined} limit
 * @param {string} attempt
 */
const isTurnOf = (limit, attempt) => limit?.isWake && limit.attempt === attempt

/**
 * @param {Session} session
 * @param {string} attempt
 * @returns {End}
 */
function loggedEnd(session, attempt) {
  for (const turn of turnsOf(session)) {
    if (isTurnOf(turn.limit, attempt)) return endOfTurn(turn)
  }
  return { end: 'lost', text: 'DSH dropped the wake before the model saw it' }
}

export class Wakes {
  /** An agent's last wake that ended without a turn in the log. @type {WeakMap<Agent, { attempt: string, end: End }>} */
  #unlogged = new WeakMap()
  /** An agent's last claim. A step that is cancelled just after it comes for the text again. @type {WeakMap<Agent, { attempt: string, text: string }>} */
  #claims = new WeakMap()

  /**
   * @param {Context} ctx
   * @param {Pick<Parts, 'courier' | 'inboxes' | 'limits' | 'pauses'>} parts
   */
  constructor(ctx, { courier, inboxes, limits, pauses }) {
    this.ctx = ctx
    this.courier = courier
    this.inboxes = inboxes
    this.limits = limits
    this.pauses = pauses
    // What a crash or a fork left in the inbox would run when the user next types. The courier decides whether to resend it.
    ctx.on('agent/created', ({ agent }) => inboxes.of(agent).remove(isOurs))
    inboxes.onDeleted = (agent, message) => {
      const attempt = attemptOf(message)
      if (attempt) this.#unlogged.set(agent, { attempt, end: DELETED })
    }
    courier.methods.open = about => this.#obstacle(about)
    courier.methods.wake = wake => this.#send(wake)
    courier.methods.attemptStatus = about => this.#attemptStatus(about)
    courier.methods.withdraw = about => this.#withdraw(about)
  }

  /** @param {About} about */
  async #obstacle({ session }) {
    if (this.ctx.get('workspaceRegistry')?.archivedSessionIds.includes(session)) return 'waiting for its session, which is archived: restore it'
    const found = await this.ctx.sessionController.resolveAgent(session)
    if (found.error) return found.error.code === 'session/writer-held' ? 'waiting for another DSH process to let go of the session' : null
    // A wake would set the whole inbox going.
    const inbox = this.inboxes.of(found.agent)
    const isParked = found.agent.status === 'idle' && !this.pauses.isForced(session) && inbox.pending.some(message => inbox.isTyped(message))
    return isParked ? 'waiting for you to send or delete the messages that a stop has left in its queue' : null
  }

  /** @param {About & { line: string }} wake */
  async #send({ session, attempt, line }) {
    const found = await this.ctx.sessionController.resolveAgent(session)
    if (found.error) return endOfRefusal(found.error)
    found.agent.followup(wakeLine(attempt, line))
    return null
  }

  /**
   * The wake's evidence. The claim is also the proof that the gate is live: without an answer, the model sees nothing.
   * @param {Agent} agent
   * @param {string} attempt
   * @returns {Promise<string | undefined>}
   */
  async claim(agent, attempt) {
    const earlier = this.#claims.get(agent)
    if (earlier?.attempt === attempt) return earlier.text
    const audience = isPageOpen(this.ctx) ? 'user' : 'nobody'
    const answer = await this.courier.call('claim', { session: agent.id, attempt, audience }).catch(() => undefined)
    if (typeof answer?.text !== 'string') return undefined
    this.#claims.set(agent, { attempt, text: answer.text })
    return answer.text
  }

  /**
   * @param {Agent} agent
   * @param {string} attempt
   */
  noteBlocked(agent, attempt) {
    this.#unlogged.set(agent, { attempt, end: BLOCKED })
  }

  /** @param {About} about */
  async #attemptStatus({ session, attempt }) {
    const found = await this.ctx.sessionController.resolveAgent(session)
    if (found.error) {
      const end = endOfRefusal(found.error)
      // Until the log can be read, nobody knows whether the turn completed.
      if (end.end === 'transient') throw new Error(end.text)
      return { stage: 'ended', ...end }
    }
    const { agent } = found
    // DSH empties the inbox of an agent that it closes, which must not pass for a deletion.
    agent.ctx.fiber.assertActive()
    const stage = this.#stage(agent, attempt)
    if (stage) return { stage }
    // In an idle agent's inbox it would lie dormant.
    this.inboxes.of(agent).remove(message => attemptOf(message) === attempt)
    const unlogged = this.#unlogged.get(agent)
    const end = unlogged?.attempt === attempt ? unlogged.end : loggedEnd(agent.session, attempt)
    await this.ctx.sessions.flush(agent.session)
    return { stage: 'ended', ...end }
  }

  /**
   * @param {Agent} agent
   * @param {string} attempt
   */
  #stage(agent, attempt) {
    if (isTurnOf(this.limits.of(agent), attempt) || isTurnOf(this.pauses.cancelledLimit(agent), attempt)) return 'running'
    const queued = this.inboxes.of(agent).pending.find(message => attemptOf(message) === attempt)
    if (!queued || (agent.status === 'idle' && !this.pauses.isForced(agent.id))) return undefined
    return isContinuation(queued) ? 'running' : 'queued'
  }

  /** @param {About} about */
  #withdraw({ session, attempt }) {
    const agent = this.ctx.agents.get(session)
    if (!agent) return
    const inbox = this.inboxes.of(agent)
    const isBeginning = inbox.taken.some(message => attemptOf(message) === attempt)
    inbox.remove(message => attemptOf(message) === attempt)
    if (isTurnOf(this.pauses.cancelledLimit(agent), attempt)) this.pauses.abandonCancelled(agent)
    else if (isBeginning || isTurnOf(this.limits.of(agent), attempt)) this.stop(agent)
  }

  /**
   * Ends the running turn, and lets what is queued behind it go on.
   * @param {Agent} agent
   */
  stop(agent) {
    this.inboxes.of(agent).restartWhenIdle()
    agent.cancel({ kind: 'user' }, { keepInbox: true })
  }

  /** Before the plugin is unloaded, which takes the gate away. */
  withdrawAll() {
    for (const agent of this.ctx.agents.list()) {
      const inbox = this.inboxes.of(agent)
      const isBeginning = inbox.taken.some(isOurs)
      inbox.remove(isOurs)
      if (!isBeginning && !this.limits.of(agent)) continue
      inbox.giveBack()
      agent.cancel({ kind: 'disposed' }, { keepInbox: true })
    }
  }
}
