// Reads turns back from a session's own log, which outlives a crash and is copied into a fork.

import { limitIn, textOf } from './messages.js'

/** @import { Limit, Message, Queue, Session, Taken, TurnEnd } from './dsh.js' */
/** @typedef {{ messages: Message[], limit?: Limit, reason: TurnEnd, endedAt?: number, reply?: string }} LoggedTurn */

/** @returns {LoggedTurn} */
const unfinished = () => ({ messages: [], reason: { kind: 'interrupted' } })

/**
 * The session's turns, newest first. A subagent's leave out what it was shown of its parent's history.
 * @param {Session} session
 */
export function* turnsOf(session) {
  const first = session.header.origin === 'subagent' ? session.inheritedEventCount : 0
  let turn = unfinished()
  for (let seq = session.seq - 1; seq >= first; seq--) {
    const event = session.eventAt(seq)
    switch (event.type) {
      case 'turn/end':
        turn = { messages: [], reason: event.data.reason, endedAt: event.time }
        break
      case 'assistant/message':
        turn.reply ??= textOf(event.data.message)
        break
      case 'user/message':
        turn.messages.push(event.data)
        turn.limit ??= limitIn(event.data)
        break
      case 'turn/start':
        yield turn
        turn = unfinished()
    }
  }
}

/**
 * The messages that were out of the inbox, and not yet in the history, when DSH was killed.
 * @param {Session} session
 */
export function takenAtCrash(session) {
  const [last] = turnsOf(session)
  if (last?.reason.kind !== 'interrupted') return []
  /** The log gives only the places of what a step takes, so the inbox is replayed. @type {Record<Queue, Message[]>} */
  const queues = { 'next-turn': [], 'next-step': [] }
  /** @type {Taken[]} */
  let taken = []
  for (let seq = 0; seq < session.seq; seq++) {
    const event = session.eventAt(seq)
    if (event.type === 'turn/start' || event.type === 'user/message') taken = []
    if (event.type !== 'agent/inbox/spliced') continue
    const { target, start, removedCount = 0, inserted, outcome } = event.data
    const removed = queues[target].splice(start, removedCount, ...inserted)
    if (!outcome) taken.push(...removed.map(message => ({ queue: target, message })))
    taken = taken.filter(({ message }) => !inserted.some(returned => returned.id === message.id))
  }
  return taken
}
