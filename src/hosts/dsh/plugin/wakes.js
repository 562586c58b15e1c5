// Sends wakes, follows their turns, and puts each of their tool calls to the gate.

import { randomUUID } from 'node:crypto'
import { messageOf } from './courier.js'

/** @import { Agent, Context, Execution, Message, Session, TurnEnd } from './dsh.js' */
/** @import { Courier } from './courier.js' */
/** @import { Pauses } from './pauses.js' */
/**
 * A woken turn. It is `taken` once the courier has let it in, and holds the ids of its `granted` calls.
 * @typedef {{ launch: string, taken: boolean, refused: boolean, granted: Set<string> }} Turn
 */
/** @typedef {{ session: string, launch: string }} About */

const WAKE = 'plugin:delay'

/**
 * A wake's message has its launch as its id. A continuation of it after a forced pause has `LAUNCH+UUID`.
 * @param {Message} message
 */
function launchOf({ id, source }) {
  return source.kind === WAKE || (source.kind === 'plugin:delay-resume' && id.includes('+')) ? id.split('+')[0] : undefined
}

/**
 * How a turn ended, in the courier's terms.
 * @param {any} reason
 * @param {string} reply
 */
function endOf(reason, reply) {
  if (reason.kind === 'completed') return { end: 'completed', text: reply }
  if (reason.kind === 'aborted' && reason.reason?.kind === 'user') return { end: 'stopped', text: 'the user stopped the turn' }
  if (reason.kind === 'aborted' || reason.kind === 'interrupted') return { end: 'lost', text: 'DSH stopped during the turn' }
  if (reason.kind === 'error') return { end: 'model_error', text: reason.error.message ?? '', status: reason.error.status }
  if (reason.kind === 'blocked') return { end: 'permanent', text: 'DSH blocked the turn, as it does in an archived session' }
  return { end: 'permanent', text: `the turn ended early: ${reason.kind}` }
}

/**
 * The end of a wake whose session DSH can't open.
 * @param {import('./dsh.js').Refusal} refusal
 */
function refusedEnd({ code, message }) {
  if (code === 'session/not-found') return { end: 'permanent', text: 'DSH has no such session' }
  if (code === 'session/agent-busy') return { end: 'permanent', text: "that session is a subagent's, and only its parent can be woken" }
  return { end: 'transient', text: `DSH could not open the session: ${message} (${code})` }
}

/**
 * How the last turn of a launch ended, from the session's own log, which outlives a crash.
 * @param {Session} session
 * @param {string} launch
 */
function logged(session, launch) {
  /** @type {TurnEnd} */
  let reason = { kind: 'interrupted' }
  let reply
  for (let seq = session.seq - 1; seq >= 0; seq--) {
    const { type, data } = session.eventAt(seq)
    if (type === 'turn/end') [reason, reply] = [data.reason ?? reason, undefined]
    if (type === 'turn/start') [reason, reply] = [{ kind: 'interrupted' }, undefined]
    if (type === 'assistant/message') reply ??= data.message?.content.map(block => (block.type === 'text' ? block.text : '')).join('')
    if (type === 'user/message' && data.id?.split('+')[0] === launch) return { stage: 'ended', ...endOf(reason, reply ?? '') }
  }
  return { stage: 'ended', end: 'lost', text: 'DSH dropped the wake before the model saw it' }
}

export class Wakes {
  /** By session id. @type {Map<string, Turn>} */
  #turns = new Map()
  /** The launch whose turn a forced pause cut short, by session id. @type {Map<string, string>} */
  #suspended = new Map()
  /** The last launch that DSH blocked before it reached the log, by session id. @type {Map<string, string>} */
  #blocked = new Map()
  /** The sessions whose turn we ended. DSH then leaves the rest of their inbox dormant. @type {Set<string>} */
  #cutShort = new Set()
  /** @type {WeakSet<Execution>} */
  #allowed = new WeakSet()

  /**
   * @param {Context} ctx
   * @param {Courier} courier
   * @param {Pauses} pauses
   */
  constructor(ctx, courier, pauses) {
    this.ctx = ctx
    this.courier = courier
    this.pauses = pauses
    pauses.continuationId = ({ id }) => [this.#suspended.get(id) ?? this.#turns.get(id)?.launch ?? [], randomUUID()].flat().join('+')
    // A wake that a crash left in the inbox would run when the user next types. The courier decides whether to resend it.
    ctx.on('agent/created', ({ agent }) => this.#unqueue(agent, launch => launch !== undefined))
    ctx.on('agent/inbox/claimed', ({ agent, message }) => {
      const launch = launchOf(message)
      if (launch) this.#turns.set(agent.id, { launch, taken: message.source.kind !== WAKE, refused: false, granted: new Set() })
      if (launch || message.source.kind === 'user') this.#suspended.delete(agent.id)
    })
    ctx.on('agent/pre-step', async ({ agent, signal }, next) => {
      const text = signal.aborted ? '' : await this.#claim(agent)
      if (text === undefined) return { kind: 'reject' }
      const step = /** @type {{ messages?: Message[] }} */ (await next())
      if (!text) return step
      /** @param {Message} message */
      const whole = message => (message.source.kind === WAKE ? { ...message, content: [...message.content, { type: 'text', text }] } : message)
      return { ...step, messages: step.messages?.map(whole) }
    })
    ctx.on('session/event', ({ id }, { type, data }) => type === 'turn/end' && this.#close(id, data.reason))
    ctx.on('agent/status', ({ agent }) => agent.status === 'idle' && this.#cutShort.delete(agent.id) && setImmediate(() => this.#restart(agent)))
    this.#guardTools()
    courier.methods.open = async ({ session }) => {
      const { error } = await ctx.sessionController.resolveAgent(session)
      return error?.code === 'session/writer-held' ? 'waiting for another DSH process to let go of the session' : null
    }
    courier.methods.wake = wake => this.#send(wake)
    courier.methods.fate = about => this.#fate(about)
    courier.methods.withdraw = about => this.#withdraw(about)
  }

  /**
   * The woken turn that an agent is in. A subagent that the user started earlier is in none.
   * @param {Agent | undefined} agent
   */
  turnOf(agent) {
    return agent && this.#turns.get(agent.id)
  }

  /**
   * @param {Agent} agent
   * @param {(launch: string | undefined) => boolean} picks
   */
  #unqueue(agent, picks) {
    for (const message of agent.inbox.nextTurn.filter(queued => picks(launchOf(queued)))) agent.inbox.remove(message.id)
  }

  /** @param {About & { line: string }} wake */
  async #send({ session, launch, line }) {
    const found = await this.ctx.sessionController.resolveAgent(session)
    if (found.error) return refusedEnd(found.error)
    found.agent.followup({ id: launch, role: 'user', content: [{ type: 'text', text: line }], source: { kind: WAKE, form: 'notice', summary: line } })
  }

  /**
   * The claim is also the proof that the gate is live: without an answer, the model never sees the wake.
   * @param {Agent} agent
   */
  async #claim(agent) {
    const turn = this.turnOf(agent)
    if (!turn || turn.taken) return ''
    const answer = await this.courier.call('claim', { session: agent.id, launch: turn.launch }).catch(() => undefined)
    turn.taken = answer?.text !== undefined
    turn.refused = !turn.taken
    if (turn.refused) this.#cutShort.add(agent.id)
    return answer?.text
  }

  /**
   * @param {string} id
   * @param {TurnEnd | undefined} reason
   */
  #close(id, reason) {
    const turn = this.#turns.get(id)
    if (!turn) return
    this.#turns.delete(id)
    if (reason?.kind === 'blocked' && !turn.refused) this.#blocked.set(id, turn.launch)
    if (reason?.kind === 'aborted' && turn.taken && this.pauses.isForced(id)) this.#suspended.set(id, turn.launch)
  }

  /** @param {About} about */
  async #fate({ session, launch }) {
    const found = await this.ctx.sessionController.resolveAgent(session)
    if (found.error) {
      const end = refusedEnd(found.error)
      // Until the log can be read, nobody knows whether the turn completed.
      if (end.end === 'transient') throw new Error(end.text)
      return { stage: 'ended', ...end }
    }
    const { agent } = found
    const turn = this.turnOf(agent)
    if (turn?.launch === launch) return { stage: turn.taken ? 'going' : 'queued' }
    if (this.#suspended.get(session) === launch) return { stage: 'going' }
    if (this.#blocked.get(session) === launch) return { stage: 'ended', ...endOf({ kind: 'blocked' }, '') }
    const isQueued = agent.inbox.nextTurn.some(message => launchOf(message) === launch)
    if (isQueued && (agent.status === 'running' || this.pauses.isForced(session))) return { stage: 'queued' }
    // In an idle agent's inbox it would lie dormant.
    this.#unqueue(agent, queued => queued === launch)
    const fate = logged(agent.session, launch)
    await this.ctx.sessions.flush(agent.session)
    return fate
  }

  /** @param {About} about */
  #withdraw({ session, launch }) {
    const agent = this.ctx.agents.get(session)
    if (!agent) return
    this.#unqueue(agent, queued => queued === launch)
    if (this.turnOf(agent)?.launch !== launch) return
    this.#cutShort.add(session)
    agent.cancel({ kind: 'user' }, { keepInbox: true })
  }

  /** Before the plugin is unloaded, which takes the gate away. */
  withdrawAll() {
    for (const agent of this.ctx.agents.list()) {
      this.#unqueue(agent, launch => launch !== undefined)
      if (this.turnOf(agent)) agent.cancel({ kind: 'disposed' }, { keepInbox: true })
    }
  }

  /**
   * Sending the last queued message again sets the whole queue going, in its order.
   * @param {Agent} agent
   */
  #restart(agent) {
    const last = agent.inbox.nextTurn.at(-1)
    if (!last || agent.status !== 'idle' || this.pauses.isForced(agent.id)) return
    agent.inbox.remove(last.id)
    agent.followup(last)
  }

  /**
   * Why a call of a woken turn is denied, if it is.
   * @param {Execution} execution
   * @param {Agent} agent
   * @param {Turn} turn
   * @returns {Promise<string | undefined>}
   */
  async #denial(execution, agent, turn) {
    const about = { session: agent.id, launch: turn.launch }
    const call = { ...about, dir: agent.session.header.cwd, tool: execution.name, input: execution.arguments }
    const answer = await this.courier.call('gate', call).catch(error => ({ reason: `the gate failed (${messageOf(error)})` }))
    if (answer?.stop) this.#withdraw(about)
    if (answer?.allowed !== true) return `delay: ${answer?.reason ?? 'the gate gave no answer'}`
    this.#allowed.add(execution)
    if (answer.granted) turn.granted.add(execution.callId)
  }

  #guardTools() {
    const { ctx } = this
    const first = { prepend: true }
    ctx.on('tools/pre-execute', async (execution, next) => {
      const turn = this.turnOf(execution.agent)
      const reason = turn && execution.agent && (await this.#denial(execution, execution.agent, turn))
      return reason ? { kind: 'deny', reason } : next()
    }, first)
    // Another plugin's listener can skip ours, but not a guard.
    ctx.tools.guard(execution => (this.turnOf(execution.agent) && !this.#allowed.has(execution) ? 'delay: the gate never saw this call' : undefined))
    // Nobody may be there to answer, so the grant does.
    ctx.on('approval/request', async ({ agent, callId }, next) => {
      const turn = this.turnOf(agent)
      return turn ? (turn.granted.has(callId ?? '') ? 'allowed-once' : 'rejected') : next()
    }, first)
    // DSH moves a slow command to the background, and its end would start a turn with no limits.
    ctx.on('tools/post-execute', async ({ agent }, { value }, next) => {
      if (!agent || !this.turnOf(agent) || value?.kind !== 'promoted') return next()
      const jobs = ctx.get('jobs')
      jobs?.kill(value.jobId, agent.id, 'a woken turn leaves nothing running')
      await jobs?.wait(value.jobId, 60_000, agent.id)
      return { kind: 'accept', content: [{ type: 'text', text: `${value.output}\n[stopped at its timeout: a woken turn can't leave a command running]` }] }
    }, first)
  }
}
