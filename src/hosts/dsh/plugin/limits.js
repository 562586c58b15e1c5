// Says which turns are limited. A conversation that has taken a wake stays limited until a turn comes in by one of the
// ways listed here.

import { parentOf } from './agents.js'
import { turnsOf } from './log.js'
import { isContinuation, textOf } from './messages.js'

/** @import { Agent, Context, Limit, Message } from './dsh.js' */
/** @import { Inboxes } from './inbox.js' */

/**
 * The sources of work that a turn leaves behind. No grant covers the tools that begin it, so it is the user's.
 * A job or subagent that something else begins during a limited turn is known by its id.
 */
const USERS_WORK = ['schedule', 'goal', 'tool-jobs', 'subagent-settled', 'agent-message']
/** In a logged turn that has no limit, any of these shows that the limit was lifted. */
const WAYS_IN = [...USERS_WORK, 'user', 'user-question-reply']

/**
 * The same limit, for a turn that is no part of the wake.
 * @param {Limit | undefined} limit
 */
function inherited(limit) {
  return limit && { ...limit, continued: true, isWake: false }
}

/**
 * The id of the agent or job that a message reports on.
 * @param {Message} message
 */
function senderOf(message) {
  if (message.source.kind === 'tool-jobs') return textOf(message).match(/^background job (\S+)/)?.[1]
  return message.source.senderSessionId
}

export class Limits {
  /** By session id, each turn that has reached its first step. @type {Map<string, { limit?: Limit }>} */
  #turns = new Map()
  /** The jobs and subagents that were begun under limits, by their ids. @type {Map<string, Limit>} */
  #limitedWork = new Map()

  /**
   * @param {Context} ctx
   * @param {Inboxes} inboxes
   */
  constructor(ctx, inboxes) {
    this.ctx = ctx
    this.inboxes = inboxes
    ctx.on('session/event', (session, event) => {
      if (event.type === 'turn/end') this.#turns.delete(session.id)
    })
    ctx.on('agent/created', ({ agent }) => {
      const parent = parentOf(ctx, agent)
      if (parent && turnsOf(agent.session).next().done) this.#noteWork(agent.id, parent)
    })
    ctx.inject(['jobs'], ({ jobs }) => {
      jobs.events.subscribe({ owners: 'all' }, ({ type, job }) => {
        if (type === 'registered') this.#noteWork(job.id, ctx.agents.get(job.owner ?? ''))
        if (type === 'removed') this.#limitedWork.delete(job.id)
      })
    })
  }

  /**
   * @param {string} id
   * @param {Agent | undefined} starter
   */
  #noteWork(id, starter) {
    const limit = inherited(this.of(starter))
    if (limit) this.#limitedWork.set(id, limit)
  }

  /**
   * The limit of the agent's running turn or, between turns, of its conversation.
   * @param {Agent | undefined} agent
   * @returns {Limit | undefined}
   */
  of(agent) {
    if (!agent) return undefined
    const turn = this.#turns.get(agent.id)
    return turn ? turn.limit : this.#standing(agent)
  }

  /**
   * @param {Agent} agent
   * @param {Limit | undefined} limit
   */
  begin(agent, limit) {
    this.#turns.set(agent.id, { limit })
  }

  /**
   * The limit for a turn that begins with these messages, none of which is a wake.
   * @param {Agent} agent
   * @param {Message[]} messages The one that caused the turn comes last. Any others were left over from earlier turns.
   * @returns {Limit | undefined}
   */
  forTurn(agent, messages) {
    const resumed = messages.find(isContinuation)?.source.limit
    if (resumed) return { ...resumed, continued: true }
    if (messages.some(message => this.inboxes.of(agent).isTyped(message))) return undefined
    const cause = messages.at(-1)
    if (!cause || !USERS_WORK.includes(cause.source.kind)) return this.#standing(agent)
    const sender = senderOf(cause) ?? ''
    const isFromParent = sender === parentOf(this.ctx, agent)?.id
    return isFromParent ? inherited(this.of(this.ctx.agents.get(sender))) : this.#limitedWork.get(sender)
  }

  /** @param {Agent} agent */
  #standing(agent) {
    for (const turn of turnsOf(agent.session)) {
      if (turn.limit) return inherited(turn.limit)
      if (turn.messages.some(message => WAYS_IN.includes(message.source.kind))) return undefined
    }
    return this.#limitedWork.get(agent.id)
  }
}
