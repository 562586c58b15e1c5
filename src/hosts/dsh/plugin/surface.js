// What agents, users and the page can call: the four tools, the slash commands and the routes.

import { codeOf, messageOf } from './courier.js'

/** @import { Agent, Context, Execution } from './dsh.js' */
/** @import { Courier } from './courier.js' */
/** @import { Pauses } from './pauses.js' */
/** @import { Wakes } from './wakes.js' */

/**
 * Asks the user about one call, in DSH's own prompt, unless the session runs any command unasked and unconfined.
 * @param {Context} ctx
 * @param {Agent} agent
 * @param {Execution} execution
 * @param {string} reason
 */
async function approve(ctx, agent, { name, callId, signal }, reason) {
  if (ctx.get('sandboxPolicy')?.resolve({ session: agent.session }).mode === 'danger-full-access') return
  const answer = await ctx.get('approval')?.request({ agent, toolName: name, callId, reason, signal })
  if (answer !== 'allowed-once') throw new Error(`the user did not approve this call (${answer ?? 'unavailable'}), so nothing was stored`)
}

/**
 * @param {Context} ctx
 * @param {Courier} courier
 * @param {{ name: string }[]} tools
 * @param {Pauses} pauses
 * @param {Wakes} wakes
 */
export function addTools(ctx, courier, tools, pauses, wakes) {
  /**
   * @param {unknown} _input
   * @param {string} text
   */
  const render = (_input, text) => [{ type: 'text', text }]
  for (const tool of tools) {
    ctx.tools.register({
      ...tool,
      output: { schema: { type: 'string' }, render },
      async execute(input, execution) {
        const { agent } = execution
        if (!agent) throw new Error(`${tool.name} needs a session`)
        const launch = wakes.turnOf(agent)?.launch
        const call = { session: pauses.root(agent).id, dir: agent.session.header.cwd, launch, tool: tool.name, input }
        const { text, question } = await courier.call('tool', call)
        if (question === undefined) return text
        await approve(ctx, agent, execution, question)
        return (await courier.call('tool', { ...call, approved: true })).text
      },
    })
  }
}

/**
 * Only the user can type these, which is why `/delay` may grant.
 * @param {Context} ctx
 * @param {Courier} courier
 */
export function addCommands(ctx, courier) {
  /**
   * @param {Agent} agent
   * @param {string} word
   */
  const pause = (agent, word) =>
    courier.call('pause', { session: agent.id, word }).then(
      ({ text }) => ({ kind: 'success', text }),
      error => ({ kind: 'error', text: messageOf(error) }),
    )
  ctx.commands.register({
    name: 'pause',
    description: 'Hold the running agent without losing its place',
    input: { hint: '[safe|wait|force|stop|status|resume]' },
    handler: ({ agent, rawInput }) => pause(agent, rawInput),
  })
  ctx.commands.register({ name: 'resume', description: 'Release a paused agent', handler: ({ agent }) => pause(agent, 'resume') })
  ctx.commands.register({
    name: 'delay',
    description: 'Wake this session later; list, cancel or grant its tasks',
    input: { hint: '10m --recheck TEXT | list | show ID | cancel ID | grant ID …' },
    async handler({ agent, rawInput }) {
      const { ok, text } = await courier.call('slash', { session: agent.id, dir: agent.session.header.cwd, line: rawInput }, AbortSignal.timeout(30_000))
      return { kind: ok ? 'success' : 'error', text }
    },
  })
}

/**
 * Routes registered this way get DSH's own cookie and origin checks.
 * @param {Context} ctx
 * @param {Courier} courier
 */
export function addRoutes(ctx, courier) {
  /** @type {[string, string[], (query: URLSearchParams, posted: boolean) => Promise<unknown>][]} */
  const routes = [
    ['state', ['GET'], query => courier.call('pause', { session: query.get('session') ?? '', word: 'status' })],
    ['pause', ['POST'], query => courier.call('pause', { session: query.get('session') ?? '', word: query.get('mode') ?? '' })],
    ['resume', ['POST'], query => courier.call('pause', { session: query.get('session') ?? '', word: 'resume' })],
    ['setting', ['GET', 'POST'], (query, posted) => courier.call('setting', { word: posted ? (query.get('mode') ?? 'missing') : '' })],
  ]
  for (const [name, methods, serve] of routes) {
    ctx.connection.fetch.register({
      path: `/api/delay/${name}`,
      methods,
      requestBody: 'buffered',
      fetch: request =>
        serve(new URL(request.url).searchParams, request.method === 'POST').then(
          answer => Response.json(answer),
          error => Response.json({ error: messageOf(error) }, { status: codeOf(error) === 'failed' ? 503 : 400 }),
        ),
    })
  }
}
