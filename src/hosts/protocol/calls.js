// A plugin's half of the courier protocol: calls in both directions, as JSON lines. It needs nothing of any host.

/** @typedef {{ resolve(result: any): void, reject(error: Error): void }} Waiter */

const MAX_MESSAGE_LENGTH = 16 * 1024 * 1024

/** @param {unknown} error */
export const messageOf = error => (error instanceof Error ? error.message : String(error))

/**
 * JavaScript allows half a surrogate pair in a string, and the courier doesn't.
 * @param {string} _name
 * @param {unknown} value
 */
const wellFormed = (_name, value) => (typeof value === 'string' ? value.toWellFormed() : value)

export class Calls {
  /** What the courier may call. @type {Record<string, (params: any) => unknown>} */
  methods = {}
  /** @type {Map<number, Waiter>} */
  #waiting = new Map()
  #lastId = 0
  #write

  /** @param {(line: string) => void} write */
  constructor(write) {
    this.#write = write
  }

  /** @param {object} message */
  #send(message) {
    const line = JSON.stringify(message, wellFormed)
    if (line.length > MAX_MESSAGE_LENGTH) throw new Error('the call is longer than 16 MiB')
    this.#write(`${line}\n`)
  }

  /**
   * Takes one line from the courier. Rejects if that is no message.
   * @param {string} line
   */
  async receive(line) {
    const { id, method, params, result, error } = JSON.parse(line)
    if (method === undefined) {
      const waiter = this.#waiting.get(id)
      return error ? waiter?.reject(Object.assign(new Error(error.message), error)) : waiter?.resolve(result)
    }
    if (id === undefined) return void this.methods[method]?.(params)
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
   * Rejects if the courier fails, on `fail`, or when `signal` aborts.
   * @param {string} method
   * @param {object} params
   * @param {AbortSignal} signal
   * @returns {Promise<any>}
   */
  async call(method, params, signal) {
    const id = ++this.#lastId
    const { promise, ...waiter } = Promise.withResolvers()
    const giveUp = () => waiter.reject(new Error('the delay courier did not answer'))
    this.#waiting.set(id, waiter)
    signal.addEventListener('abort', giveUp)
    try {
      if (signal.aborted) giveUp()
      else this.#send({ id, method, params })
      return await promise
    } finally {
      this.#waiting.delete(id)
      signal.removeEventListener('abort', giveUp)
    }
  }

  /**
   * Rejects every call that is still waiting.
   * @param {string} cause Why the courier is gone.
   */
  fail(cause) {
    for (const waiter of this.#waiting.values()) waiter.reject(new Error(`the delay courier is gone: ${cause}`))
  }
}
