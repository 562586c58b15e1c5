// Puts each tool call of a limited turn to the gate. Any other call passes without a word to the courier.

import { directoryOf, isPageOpen } from './agents.js'
import { messageOf } from './courier.js'

/** @import { Agent, Context, Execution, Limit, Parts } from './dsh.js' */

const FIRST = { prepend: true }
const KILL_PATIENCE_MS = 60_000

/**
 * @param {Context} ctx
 * @param {Parts} parts
 */
export function guardTools(ctx, { courier, limits, wakes }) {
  /** @type {WeakSet<Execution>} */
  const allowed = new WeakSet()
  /** The ids of a turn's calls that the grant paid for. @type {WeakMap<Limit, Set<string>>} */
  const granted = new WeakMap()
  /** The turns whose latest call the gate left to DSH, as it does under `--allow session`. @type {WeakSet<Limit>} */
  const unlimited = new WeakSet()
  /** @type {WeakMap<Limit, Execution>} */
  const latestCalls = new WeakMap()

  /**
   * @param {Execution} execution
   * @param {Agent} agent
   * @param {Limit} limit
   * @returns {Promise<{ allowed?: boolean, granted?: boolean, open?: boolean, reason?: string, stop?: boolean } | null>}
   */
  async function ask(execution, agent, { session, attempt, continued }) {
    try {
      const dir = await directoryOf(ctx, agent)
      return await courier.call('gate', { session, dir, attempt, continued, tool: execution.name, input: execution.arguments })
    } catch (error) {
      return { reason: `the gate failed (${messageOf(error)})` }
    }
  }

  ctx.on('tools/pre-execute', async (execution, next) => {
    const { agent, callId } = execution
    const limit = limits.of(agent)
    if (!agent || !limit) return next()
    const answer = await ask(execution, agent, limit)
    if (answer?.open) unlimited.add(limit)
    else unlimited.delete(limit)
    if (answer?.stop && !execution.signal.aborted) wakes.stop(agent)
    if (answer?.allowed !== true) return { kind: 'deny', reason: `delay: ${answer?.reason ?? 'the gate gave no answer'}` }
    allowed.add(execution)
    latestCalls.set(limit, execution)
    if (answer.granted) granted.set(limit, new Set(granted.get(limit)).add(callId))
    return next()
  }, FIRST)

  // Another plugin's listener can skip ours, but not a guard.
  ctx.tools.guard(execution => (limits.of(execution.agent) && !allowed.has(execution) ? 'delay: the gate never saw this call' : undefined))

  // Nobody may be there to answer, so the grant does.
  ctx.on('approval/request', async ({ agent, callId }, next) => {
    const limit = limits.of(agent)
    if (!limit || (unlimited.has(limit) && isPageOpen(ctx))) return next()
    if (granted.get(limit)?.has(callId ?? '')) return 'allowed-once'
    const call = latestCalls.get(limit)
    if (call && call.callId === callId) {
      await courier.call('neededApproval', { attempt: limit.attempt, tool: call.name, input: call.arguments }).catch(() => {})
    }
    return 'rejected'
  }, FIRST)

  // DSH would wait for ever for a page to open. Our own question sees to that itself.
  ctx.on('user-questions/request', async ({ agent, questions }, next) => {
    if (!limits.of(agent) || isPageOpen(ctx) || questions[0]?.id === 'delay') return next()
    throw new Error('delay: nobody is there to answer; decide by yourself, or end your turn and say what you need')
  }, FIRST)

  // DSH moves a slow command to the background, where it would outlive the turn.
  ctx.on('tools/post-execute', async ({ agent }, { value }, next) => {
    if (!agent || value?.kind !== 'promoted') return next()
    const limit = limits.of(agent)
    if (!limit || unlimited.has(limit)) return next()
    const jobs = ctx.get('jobs')
    jobs?.kill(value.jobId, agent.id, 'a woken turn leaves nothing running')
    await jobs?.wait(value.jobId, KILL_PATIENCE_MS, agent.id)
    const text = `${value.output}\n[stopped at its timeout: a woken turn can't leave a command running]`
    return { kind: 'accept', content: [{ type: 'text', text }] }
  }, FIRST)
}
