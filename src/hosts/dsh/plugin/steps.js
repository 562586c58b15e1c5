// What happens before each model request: a pause holds it, and a turn's first step settles the turn's limits.

import { isWake, limitNotice } from './messages.js'

/** @import { Agent, Context, Decision, Message, Parts, Step } from './dsh.js' */

const STILL_LIMITED = 'The user did not begin this turn, so it keeps the limits of the last wake from delay.'

/**
 * DSH and its other plugins make the step from this very array.
 * @param {Step} step
 * @param {Message[]} messages
 */
function setMessages(step, messages) {
  step.messages.splice(0, Infinity, ...messages)
}

/**
 * @param {Context} ctx
 * @param {Parts} parts
 */
export function superviseSteps(ctx, { courier, inboxes, limits, pauses, wakes }) {
  /**
   * While the step is held its messages wait in the inbox, so that it goes on with what is there on release.
   * @param {Step} step
   */
  async function hold(step) {
    const inbox = inboxes.of(step.agent)
    inbox.giveBack()
    await pauses.hold(step.agent, step.signal)
    step.signal.throwIfAborted()
    setMessages(step, inbox.takeAgain(step))
  }

  /**
   * What the user steered in before a wake began is a turn of their own, and comes first.
   * @param {Step} step
   */
  function letUserGoFirst(step) {
    const inbox = inboxes.of(step.agent)
    if (!step.messages.some(message => inbox.isTyped(message))) return
    inbox.giveBack(isWake)
    setMessages(step, step.messages.filter(message => !isWake(message)))
  }

  /**
   * Ends the turn before the model sees the wake. Whatever else is waiting goes on.
   * @param {Agent} agent
   * @param {Message} wake
   * @returns {Decision}
   */
  function turnAway(agent, wake) {
    const inbox = inboxes.of(agent)
    inbox.remove(message => message.id === wake.id)
    inbox.giveBack()
    inbox.restartWhenIdle()
    return { kind: 'reject' }
  }

  /**
   * @param {Step} step
   * @param {Message} wake
   * @param {Decision} decision
   * @returns {Promise<Decision>}
   */
  async function beginWake({ agent, signal }, wake, decision) {
    if (decision.kind === 'reject') {
      wakes.noteBlocked(agent, wake.id)
      return turnAway(agent, wake)
    }
    const text = await wakes.claim(agent, wake.id)
    signal.throwIfAborted()
    if (text === undefined) return turnAway(agent, wake)
    const limit = { session: agent.id, attempt: wake.id, continued: false, isWake: true }
    limits.begin(agent, limit)
    return { ...decision, messages: [...decision.messages, limitNotice(text, limit)] }
  }

  /**
   * @param {Step} step
   * @param {Decision} decision
   * @returns {Decision}
   */
  function beginOther({ agent, messages }, decision) {
    if (decision.kind === 'reject' || decision.messages.length === 0) return decision
    const limit = limits.forTurn(agent, messages)
    limits.begin(agent, limit)
    if (!limit) return decision
    const cause = limit.isWake ? 'a resume after a forced pause' : `a message from ${messages.at(-1)?.source.kind ?? 'the host'}`
    courier.call('continued', { session: limit.session, attempt: limit.attempt, cause }).catch(() => {})
    return { ...decision, messages: [limitNotice(STILL_LIMITED, limit), ...decision.messages] }
  }

  /**
   * @param {Step} step
   * @param {() => Promise<Decision>} next
   * @returns {Promise<Decision>}
   */
  async function beforeStep(step, next) {
    const { agent, messages, signal } = step
    const hadMessages = messages.length > 0
    inboxes.of(agent).signal = signal
    if (pauses.mayHold(agent)) await hold(step)
    if (step.step > 1) return next()
    // What the turn was for was taken out of the queue during the hold.
    if (hadMessages && messages.length === 0) return { kind: 'enter', messages: [] }

    letUserGoFirst(step)
    const decision = await next()
    signal.throwIfAborted()
    const wake = messages.find(isWake)
    return wake ? beginWake(step, wake, decision) : beginOther(step, decision)
  }

  ctx.on('agent/pre-step', beforeStep, { prepend: true })
}
