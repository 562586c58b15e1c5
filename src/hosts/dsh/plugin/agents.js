// What the plugin asks DSH about an agent.

/** @import { Agent, Context } from './dsh.js' */

/**
 * The live agent that started a subagent. A fork has a parent too, but works for nobody.
 * @param {Context} ctx
 * @param {Agent} agent
 */
export function parentOf(ctx, agent) {
  const { origin, parentSession } = agent.session.header
  return origin === 'subagent' && parentSession ? ctx.agents.get(parentSession) : undefined
}

/**
 * The agent whose session a subagent works for; any other agent is its own.
 * @param {Context} ctx
 * @param {Agent} agent
 * @returns {Agent}
 */
export function rootOf(ctx, agent) {
  const parent = parentOf(ctx, agent)
  return parent ? rootOf(ctx, parent) : agent
}

/**
 * Where the agent's tools would run now. DSH's own tools ask the same way. Rejects if there is no such folder.
 * @param {Context} ctx
 * @param {Agent} agent
 */
export function directoryOf(ctx, agent) {
  return ctx.workingDirectory.ensure(agent)
}

/** @param {Context} ctx */
export const isPageOpen = ctx => ctx.get('typertGateway')?.hasLiveClient() ?? false
