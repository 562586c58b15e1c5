// Keeps every message, in its order. DSH takes a step's messages from the inbox before any plugin sees the step, and
// forgets them if the step is never made.

import { takenAtCrash } from './log.js'
import { isContinuation, isFromPage, isOurs } from './messages.js'

/** @import { Agent, Context, LogEvent, Message, Queue, Step, Taken } from './dsh.js' */
/** @typedef {(agent: Agent, message: Message) => void} Listener */

/** One agent's inbox, together with the messages that its next step has taken. */
class Inbox {
  /** Out of the inbox, and not yet in the history. @type {Taken[]} */
  #taken = []
  /** Where the messages came from that DSH is about to announce as taken. @type {Queue[]} */
  #origins = []
  /** Ids that have just left the inbox. One that is back at once was edited or moved. @type {Set<string>} */
  #leaving = new Set()
  /** Ids that a slash command sent on the user's behalf. @type {Set<string>} */
  #commanded = new Set()
  #runningCommands = 0
  #isMoving = false
  #restartsWhenIdle = false
  /** That of the latest step. @type {AbortSignal | undefined} */
  signal

  /**
   * @param {Agent} agent
   * @param {Inboxes} owner
   */
  constructor(agent, owner) {
    this.agent = agent
    this.owner = owner
  }

  get taken() {
    return this.#taken.map(taken => taken.message)
  }

  /** All that has yet to reach the model. */
  get pending() {
    const { nextStep, nextTurn } = this.agent.inbox
    return [...this.taken, ...nextStep, ...nextTurn]
  }

  /** @param {Message} message */
  isTyped(message) {
    return isFromPage(message) || this.#commanded.has(message.id)
  }

  /**
   * Changes the inbox without it being taken for the user's doing.
   * @param {() => void} change
   */
  #move(change) {
    this.#isMoving = true
    try {
      change()
    } finally {
      this.#isMoving = false
    }
  }

  /** @param {(message: Message) => boolean} picks */
  remove(picks) {
    for (const message of this.pending.filter(picks)) this.#move(() => this.agent.inbox.remove(message.id))
    this.#taken = this.#taken.filter(taken => !picks(taken.message))
  }

  /** @param {Message} message */
  putFirst(message) {
    this.#move(() => this.agent.inbox.prepend('next-turn', message))
  }

  /**
   * Returns what the step took to the inbox, where the page shows it and a crash can't lose it.
   * A goal's round is kept back: once stale, it would block the queue.
   * @param {(message: Message) => boolean} picks
   */
  giveBack(picks = message => message.source.kind !== 'goal') {
    const { inbox } = this.agent
    const queued = new Set([...inbox.nextStep, ...inbox.nextTurn].map(message => message.id))
    for (const { queue, message } of this.#taken.toReversed()) {
      if (picks(message) && !queued.has(message.id)) this.#move(() => inbox.prepend(queue, message))
    }
    this.#taken = this.#taken.filter(taken => !picks(taken.message))
  }

  /**
   * Takes what the step would have taken if it had begun now, and returns all its messages.
   * @param {Step} step
   */
  takeAgain({ step, turn }) {
    const keptBack = this.taken
    return [...this.agent.inbox.claim(step === 1 && keptBack.length === 0 ? 'next-turn' : 'next-step', turn), ...keptBack]
  }

  /** A turn that is cancelled or refused leaves the inbox dormant. Sending its last message again sets all of it going. */
  restart() {
    const { agent } = this
    const queued = agent.inbox.nextTurn.at(-1)
    const last = queued ?? agent.inbox.nextStep.at(-1)
    if (!last || !(queued || this.pending.some(message => this.isTyped(message)))) return
    this.#move(() => {
      agent.inbox.remove(last.id)
      agent.send(last, queued ? 'next-turn' : 'next-step', true)
    })
  }

  restartWhenIdle() {
    this.#restartsWhenIdle = true
  }

  /** @param {LogEvent} event */
  logged(event) {
    switch (event.type) {
      case 'agent/inbox/spliced':
        if (!event.data.outcome) this.#origins.push(...Array(event.data.removedCount ?? 0).fill(event.data.target))
        break
      case 'turn/start':
      case 'user/message':
        this.#taken = []
        break
      case 'turn/end':
        if (event.data.reason.kind !== 'aborted') this.#taken = []
        break
      case 'command/run':
        this.#runningCommands++
        break
      case 'command/done':
        this.#runningCommands = Math.max(this.#runningCommands - 1, 0)
    }
  }

  /** @param {Message} message */
  claimed(message) {
    this.#taken.push({ queue: this.#origins.shift() ?? 'next-turn', message })
  }

  /** @param {Message} message */
  inserted(message) {
    if (this.#isMoving) return
    const isNew = !this.#leaving.delete(message.id)
    if (isNew && this.#runningCommands > 0 && message.source.kind === 'user') this.#commanded.add(message.id)
    if (isNew && this.isTyped(message)) this.owner.onTyped(this.agent, message)
    // Steering the whole queue takes ours along, but they need turns of their own.
    const { inbox } = this.agent
    if (!isOurs(message) || !inbox.nextStep.some(steered => steered.id === message.id)) return
    this.#move(() => {
      inbox.remove(message.id)
      inbox.splice('next-turn', isContinuation(message) ? 0 : Infinity, 0, [message])
    })
  }

  /** @param {Message} message */
  discarded(message) {
    if (this.#isMoving) return
    this.#leaving.add(message.id)
    queueMicrotask(() => {
      // DSH itself empties the inbox as it ends a turn, to shut down or to archive the session.
      const wasEmptied = this.agent.status === 'running' && this.signal?.aborted
      if (this.#leaving.delete(message.id) && !wasEmptied) this.owner.onDeleted(this.agent, message)
    })
  }

  opened() {
    this.#taken = takenAtCrash(this.agent.session)
    this.idle()
  }

  idle() {
    this.giveBack()
    this.#taken = []
    this.signal = undefined
    if (this.#restartsWhenIdle) setImmediate(() => this.restart())
    this.#restartsWhenIdle = false
  }
}

export class Inboxes {
  /** @type {WeakMap<Agent, Inbox>} */
  #inboxes = new WeakMap()
  /** The user has sent a new message. @type {Listener} */
  onTyped = () => {}
  /** A queued message was taken out for good, and not by this plugin. @type {Listener} */
  onDeleted = () => {}

  /** @param {Context} ctx */
  constructor(ctx) {
    ctx.on('session/event', (session, event) => {
      const agent = ctx.agents.get(session.id)
      if (agent) this.of(agent).logged(event)
    })
    ctx.on('agent/created', ({ agent }) => this.of(agent).opened())
    ctx.on('agent/inbox/claimed', ({ agent, message }) => this.of(agent).claimed(message))
    ctx.on('agent/inbox/inserted', ({ agent, message }) => this.of(agent).inserted(message))
    ctx.on('agent/inbox/discarded', ({ agent, message }) => this.of(agent).discarded(message))
    ctx.on('agent/status', ({ agent }) => {
      if (agent.status === 'idle') this.of(agent).idle()
    })
  }

  /** @param {Agent} agent */
  of(agent) {
    const inbox = this.#inboxes.get(agent) ?? new Inbox(agent, this)
    this.#inboxes.set(agent, inbox)
    return inbox
  }
}
