// Sends wakes, claims them, and tells the courier how they fared.

import { turnsOf } from './log.js'
import { isContinuation, isOurs, launchOf, wakeLine } from './messages.js'

/** @import { Agent, Context, Limit, Parts, Refusal, Session } from './dsh.js' */
/** @import { LoggedTurn } from './log.js' */
/** @typedef {{ session: string, launch: string }} About */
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
function endOfError(error, endedAt) {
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
 * @param {string} launch
 */
const isTurnOf = (limit, launch) => limit?.isWake && limit.launch === launch

/**
 * @param {Session} session
 * @param {string} launch
 * @returns {End}
 */
function loggedEnd(session, launch) {
  for (const turn of turnsOf(session)) {
    if (isTurnOf(turn.limit, launch)) return endOfTurn(turn)
  }
  return { end: 'lost', text: 'DSH dropped the wake before the model saw it' }
}

export class Wakes {
  /** An agent's last wake that ended without a turn in the log. @type {WeakMap<Agent, { launch: string, end: End }>} */
  #unlogged = new WeakMap()
  /** An agent's last claim. A step that is cancelled just after it comes for the text again. @type {WeakMap<Agent, { launch: string, text: string }>} */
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
      const launch = launchOf(message)
      if (launch) this.#unlogged.set(agent, { launch, end: DELETED })
    }
    courier.methods.open = about => this.#obstacle(about)
    courier.methods.wake = wake => this.#send(wake)
    courier.methods.fate = about => this.#fate(about)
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
  async #send({ session, launch, line }) {
    const found = await this.ctx.sessionController.resolveAgent(session)
    if (found.error) return endOfRefusal(found.error)
    found.agent.followup(wakeLine(launch, line))
    return null
  }

  /**
   * The wake's evidence. The claim is also the proof that the gate is live: without an answer, the model sees nothing.
   * @param {Agent} agent
   * @param {string} launch
   * @returns {Promise<string | undefined>}
   */
  async claim(agent, launch) {
    const earlier = this.#claims.get(agent)
    if (earlier?.launch === launch) return earlier.text
    const answer = await this.courier.call('claim', { session: agent.id, launch }).catch(() => undefined)
    if (typeof answer?.text !== 'string') return undefined
    this.#claims.set(agent, { launch, text: answer.text })
    return answer.text
  }

  /**
   * @param {Agent} agent
   * @param {string} launch
   */
  noteBlocked(agent, launch) {
    this.#unlogged.set(agent, { launch, end: BLOCKED })
  }

  /** @param {About} about */
  async #fate({ session, launch }) {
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
    const stage = this.#stage(agent, launch)
    if (stage) return { stage }
    // In an idle agent's inbox it would lie dormant.
    this.inboxes.of(agent).remove(message => launchOf(message) === launch)
    const unlogged = this.#unlogged.get(agent)
    const end = unlogged?.launch === launch ? unlogged.end : loggedEnd(agent.session, launch)
    await this.ctx.sessions.flush(agent.session)
    return { stage: 'ended', ...end }
  }

  /**
   * @param {Agent} agent
   * @param {string} launch
   */
  #stage(agent, launch) {
    if (isTurnOf(this.limits.of(agent), launch) || isTurnOf(this.pauses.cancelledLimit(agent), launch)) return 'going'
    const queued = this.inboxes.of(agent).pending.find(message => launchOf(message) === launch)
    if (!queued || (agent.status === 'idle' && !this.pauses.isForced(agent.id))) return undefined
    return isContinuation(queued) ? 'going' : 'queued'
  }

  /** @param {About} about */
  #withdraw({ session, launch }) {
    const agent = this.ctx.agents.get(session)
    if (!agent) return
    const inbox = this.inboxes.of(agent)
    const isBeginning = inbox.taken.some(message => launchOf(message) === launch)
    inbox.remove(message => launchOf(message) === launch)
    if (isTurnOf(this.pauses.cancelledLimit(agent), launch)) this.pauses.abandonCancelled(agent)
    else if (isBeginning || isTurnOf(this.limits.of(agent), launch)) this.stop(agent)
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
