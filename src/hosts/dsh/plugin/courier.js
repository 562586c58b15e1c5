// Keeps one `delay courier` child, and carries calls to and from it as JSON lines.

import { execFile, spawn } from 'node:child_process'
import { homedir } from 'node:os'
import { resolve } from 'node:path'
import { createInterface } from 'node:readline'

/** @typedef {{ resolve(result: any): void, reject(error: Error): void }} Waiter */

const PATIENCE_MS = 15_000
const MAX_MESSAGE_LENGTH = 16 * 1024 * 1024
// DSH may itself have been started from an agent's shell. What its user types is still the user's.
const INHERITED = ['DSH_SESSION_ID', 'CLAUDE_CODE_SESSION_ID', 'DELAY_TASK_ID']

/** @param {unknown} error */
export const messageOf = error => (error instanceof Error ? error.message : String(error))

/** @param {unknown} error */
export const codeOf = error => (error instanceof Error && 'code' in error ? String(error.code) : 'failed')

/**
 * JavaScript allows half a surrogate pair in a string, and the courier doesn't.
 * @param {string} _name
 * @param {unknown} value
 */
const wellFormed = (_name, value) => (typeof value === 'string' ? value.toWellFormed() : value)

export class Courier {
  /** What the courier may call. @type {Record<string, (params: any) => unknown>} */
  methods = {}
  /** @type {Map<number, Waiter>} */
  #waiting = new Map()
  #lastId = 0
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
    const inherited = Object.entries(process.env).filter(([name]) => !INHERITED.includes(name))
    this.env = { ...Object.fromEntries(inherited), DELAY_HOME: this.store }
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
    createInterface({ input: child.stdout }).on('line', line => this.#receive(line).catch(() => child.kill()))
    child.on('close', () => {
      this.#pipe = undefined
      for (const waiter of this.#waiting.values()) waiter.reject(new Error(`the delay courier is gone: ${cause}`))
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

  /** @param {object} message */
  #send(message) {
    const line = JSON.stringify(message, wellFormed)
    if (line.length > MAX_MESSAGE_LENGTH) throw new Error('the call is longer than 16 MiB')
    this.#pipe?.write(`${line}\n`)
  }

  /** @param {string} line */
  async #receive(line) {
    const { id, method, params, result, error } = JSON.parse(line)
    if (method === undefined) {
      const waiter = this.#waiting.get(id)
      return error ? waiter?.reject(Object.assign(new Error(error.message), error)) : waiter?.resolve(result)
    }
    try {
      this.#send({ id, result: (await this.methods[method](params)) ?? null })
    } catch (failure) {
      this.#send({ id, error: { message: messageOf(failure) } })
    }
  }

  /**
   * @param {string} method
   * @param {unknown} params
   */
  notify(method, params) {
    this.#send({ method, params })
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
    const id = ++this.#lastId
    const { promise, ...waiter } = Promise.withResolvers()
    const giveUp = () => waiter.reject(new Error('the delay courier did not answer'))
    this.#waiting.set(id, waiter)
    signal.addEventListener('abort', giveUp)
    try {
      this.#send({ id, method, params })
      return await promise
    } finally {
      this.#waiting.delete(id)
      signal.removeEventListener('abort', giveUp)
    }
  }

  /**
   * Runs `delay` once, as the user.
   * @param {string[]} args
   * @param {string} cwd
   * @returns {Promise<{ ok: boolean, text: string }>}
   */
  run(args, cwd) {
    return new Promise(done => {
      execFile(this.program, args, { cwd, env: this.env, timeout: 2 * PATIENCE_MS, maxBuffer: MAX_MESSAGE_LENGTH }, (error, out, err) =>
        done({ ok: !error, text: `${out}${err}`.trim() || (error?.message ?? '') }),
      )
    })
  }
}
