// Reads turns back from a session's own log, which outlives a crash and is copied into a fork.

import { limitIn, textOf } from './messages.js'

/** @import { Limit, Message, Session, TurnEnd } from './dsh.js' */
/** @typedef {{ messages: Message[], limit?: Limit, reason: TurnEnd, reply?: string }} LoggedTurn */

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
        turn = { messages: [], reason: event.data.reason }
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
