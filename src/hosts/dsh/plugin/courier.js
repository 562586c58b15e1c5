// Keeps one `delay courier` child, and carries calls to and from it as JSON lines.

import { spawn } from 'node:child_process'
import { homedir } from 'node:os'
import { resolve } from 'node:path'
import { createInterface } from 'node:readline'
import { Calls } from './calls.js'

export { messageOf } from './calls.js'

const PATIENCE_MS = 15_000

/** @param {unknown} error */
export const codeOf = error => (error instanceof Error && 'code' in error ? String(error.code) : 'failed')

export class Courier {
  #calls = new Calls(line => this.#pipe?.write(line))
  /** What the courier may call. */
  methods = this.#calls.methods
  #failures = 0
  /** @type {import('node:stream').Writable | undefined} */
  #pipe
  /** Starts the next child ahead of its time. @type {(() => void) | undefined} */
  #restart
  /** @type {NodeJS.Timeout | undefined} */
  #timer
  #stopped = false

  /**
   * @param {string} program
   * @param {string} store
   */
  constructor(program, store) {
    this.program = program
    this.store = resolve(store.replace(/^~(?=\/|$)/, homedir()))
    this.env = { ...process.env, DELAY_HOME: this.store }
  }

  /** @param {() => void} greet Tells each new child what it must know. */
  start(greet) {
    clearTimeout(this.#timer)
    this.#restart = undefined
    const child = spawn(this.program, ['courier', 'dsh'], { env: this.env, stdio: ['pipe', 'pipe', 'inherit'] })
    const started = Date.now()
    let cause = 'it ended'
    this.#pipe = child.stdin
    child.stdin.on('error', () => child.kill())
    child.on('error', error => (cause = error.message))
    createInterface({ input: child.stdout }).on('line', line => this.#calls.receive(line).catch(() => child.kill()))
    child.on('close', () => {
      this.#pipe = undefined
      this.#calls.fail(cause)
      if (this.#stopped) return
      this.#failures = Date.now() - started > 5000 ? 0 : this.#failures + 1
      this.#restart = () => this.start(greet)
      this.#timer = setTimeout(this.#restart, Math.min(50 * 2 ** this.#failures, 5000))
    })
    greet()
  }

  stop() {
    this.#stopped = true
    this.#restart = undefined
    clearTimeout(this.#timer)
    this.#pipe?.end()
  }

  /**
   * @param {string} method
   * @param {unknown} params
   */
  notify(method, params) {
    this.#calls.notify(method, params)
  }

  /**
   * Rejects if the courier fails, dies or takes too long, or when `signal` aborts, which replaces the time limit.
   * @param {string} method
   * @param {object} params
   * @param {AbortSignal} [signal]
   * @returns {Promise<any>}
   */
  async call(method, params, signal = AbortSignal.timeout(PATIENCE_MS)) {
    signal.throwIfAborted()
    this.#restart?.()
    if (!this.#pipe) throw new Error('the delay courier is not running')
    return this.#calls.call(method, params, signal)
  }
}
