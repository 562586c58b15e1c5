// The messages that this plugin writes, and what it can tell about the rest.

import { randomUUID } from 'node:crypto'

/** @import { Limit, Message, Source } from './dsh.js' */

const WAKE = 'plugin:delay'
const CONTINUATION = 'plugin:delay-resume'
const LIMIT = 'plugin:delay-limit'

/**
 * @param {string} id
 * @param {string} text
 * @param {Source} source
 * @returns {Message}
 */
function write(id, text, source) {
  return { id, role: 'user', content: [{ type: 'text', text }], source }
}

/**
 * All of a wake that goes through the inbox.
 * @param {string} attempt
 * @param {string} line
 */
export function wakeLine(attempt, line) {
  return write(attempt, line, { kind: WAKE, form: 'notice', summary: line })
}

/**
 * Asks the model to go on after a forced pause.
 * @param {string} text
 * @param {Limit | undefined} limit That of the turn that was cancelled.
 */
export function continuation(text, limit) {
  const source = { kind: CONTINUATION, form: 'notice', summary: 'Resumed after a pause' }
  return write(randomUUID(), text, limit ? { ...source, limit } : source)
}

/**
 * Every limited turn begins with one of these. The model reads its text, and the log keeps its limit.
 * @param {string} text
 * @param {Limit} limit
 */
export function limitNotice(text, limit) {
  return write(randomUUID(), text, { kind: LIMIT, limit })
}

/** @param {Message} message */
export const isWake = message => message.source.kind === WAKE

/** @param {Message} message */
export const isContinuation = message => message.source.kind === CONTINUATION

/** @param {Message} message */
export const isOurs = message => isWake(message) || isContinuation(message)

/**
 * The kind `user` alone proves nothing: DSH gives it to a subagent's prompt, and to any message that names no source.
 * @param {Message} message
 */
export function isFromPage({ source }) {
  return (source.kind === 'user' && 'rpcId' in source) || source.kind === 'user-question-reply'
}

/** @param {Message} message */
export function limitIn({ source }) {
  return source.kind === LIMIT ? source.limit : undefined
}

/**
 * The attempt that a queued message would begin or take up again.
 * @param {Message} message
 */
export function attemptOf(message) {
  if (isWake(message)) return message.id
  const { limit } = message.source
  return isContinuation(message) && limit?.isWake ? limit.attempt : undefined
}

/** @param {Message} message */
export function textOf(message) {
  return message.content.map(block => (block.type === 'text' ? block.text : '')).join('')
}
