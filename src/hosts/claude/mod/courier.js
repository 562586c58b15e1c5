// Keeps one `delay courier` child, and carries calls to and from it.

import { Calls, messageOf } from './calls.js'
import setup from './setup.js'

/** @import { Child, EngineInterface as Engine } from 'claude-code' */

const PATIENCE_MS = 15_000

/** @type {((line: string) => void) | undefined} */
let write
/** Starts the next child ahead of its time. @type {(() => void) | undefined} */
let restart
/** Settles once the latest child has started, or has failed to. */
let started = Promise.withResolvers()

const calls = new Calls(line => write?.(line))
/** What the courier may call. */
export const methods = calls.methods

/**
 * Hands on the child's lines until it ends.
 * @param {Engine} $
 * @param {Child} token
 */
async function listen($, token) {
  let rest = ''
  for (;;) {
    const piece = await $.process.read({ token })
    if (!('text' in piece)) return
    if (piece.stream === 'stderr') {
      $.ui.log(piece.text, { to: 'debug' })
      continue
    }
    const lines = (rest + piece.text).split('\n')
    rest = lines.pop() ?? ''
    for (const line of lines) calls.receive(line).catch(() => $.process.close({ token }).catch(() => {}))
  }
}

/**
 * Runs one child to its end.
 * @param {Engine} $
 * @param {() => Promise<void>} greet
 */
async function keep($, greet) {
  const env = { DELAY_HOME: (await $.env.get('DELAY_HOME')) || setup.store, CLAUDE_PROJECT_DIR: await $.session.root() }
  // Claude Code keeps this from its children, and the session can't be resumed without it.
  const login = await $.env.get('CLAUDE_CODE_OAUTH_TOKEN')
  const argv = [setup.program, 'courier', 'claude']
  const { token } = await $.process.open({ argv, env: login ? { ...env, CLAUDE_CODE_OAUTH_TOKEN: login } : env })
  write = line => {
    // One send takes 4 MiB, and a character may need three bytes.
    for (const text of line.match(/[^]{1,1000000}/gu) ?? []) $.process.send({ token, text }).catch(() => {})
  }
  await greet()
  started.resolve(undefined)
  await listen($, token)
}

/**
 * @param {Engine} $
 * @param {() => Promise<void>} greet Tells each new child what it must know.
 * @param {number} failures
 */
export async function startCourier($, greet, failures = 0) {
  const since = Date.now()
  const cause = await keep($, greet).then(() => 'it ended', messageOf)
  write = undefined
  started.resolve(undefined)
  calls.fail(cause)
  const inARow = Date.now() - since > 5000 ? 0 : failures + 1
  const timer = $.clock.after(Math.min(50 * 2 ** inARow, 30_000), () => restart?.())
  restart = () => {
    timer.cancel()
    restart = undefined
    started = Promise.withResolvers()
    startCourier($, greet, inARow)
  }
}

/**
 * @param {string} method
 * @param {unknown} params
 */
export function notify(method, params) {
  calls.notify(method, params)
}

/**
 * Rejects if the courier fails or dies, or when `signal` aborts.
 * @param {string} method
 * @param {object} params
 * @param {AbortSignal} signal
 */
export async function callUntil(method, params, signal) {
  restart?.()
  await started.promise
  if (!write) throw new Error('the delay courier is not running; run `delay doctor`')
  return calls.call(method, params, signal)
}

/**
 * Rejects if the courier fails, dies or takes too long.
 * @param {Engine} $
 * @param {string} method
 * @param {object} params
 * @param {number} patience In milliseconds.
 */
export async function call($, method, params, patience = PATIENCE_MS) {
  const late = new AbortController()
  const timer = $.clock.after(patience, () => late.abort())
  try {
    return await callUntil(method, { session: await $.session.id(), dir: await $.session.cwd(), ...params }, late.signal)
  } finally {
    timer.cancel()
  }
}
