// What the user and the page can call: the slash commands and the routes.

import { directoryOf, rootOf } from './agents.js'
import { codeOf, messageOf } from './courier.js'

/** @import { Agent, Context, Outcome } from './dsh.js' */
/** @import { Courier } from './courier.js' */

const SLASH_PATIENCE_MS = 30_000
const REPLY_SHOWN_MS = 60_000

/** The time zone of the page that was last heard from. @type {string | undefined} */
let zone
/** The latest answer to `/delay`, for a page whose chat does not show it. @type {{ session: string, outcome: Outcome, at: number } | undefined} */
let latest

/**
 * A subagent is paused and resumed with the session that it works for.
 * @param {Context} ctx
 * @param {Courier} courier
 * @param {string} id
 * @param {string} word
 */
function askPause(ctx, courier, id, word) {
  const agent = ctx.agents.get(id)
  return courier.call('pause', { session: agent ? rootOf(ctx, agent).id : id, word })
}

/** @param {unknown} error */
const failure = error => ({ kind: 'error', text: messageOf(error) })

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
  const pause = (agent, word) => askPause(ctx, courier, agent.id, word).then(({ text }) => ({ kind: 'success', text }), failure)
  /**
   * @param {Agent} agent
   * @param {string} line
   */
  const slash = async (agent, line) => {
    const call = { session: rootOf(ctx, agent).id, dir: await directoryOf(ctx, agent), line, typed: true, zone }
    const { ok, text } = await courier.call('slash', call, AbortSignal.timeout(SLASH_PATIENCE_MS))
    return { kind: ok ? 'success' : 'error', text }
  }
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
    input: { hint: '10m --recheck TEXT | list | show ID | cancel ID | grant ID … | continue' },
    async handler({ agent, rawInput }) {
      const outcome = await slash(agent, rawInput).catch(failure)
      latest = { session: agent.id, outcome, at: Date.now() }
      return outcome
    },
  })
}

/**
 * Routes registered this way get DSH's own cookie and origin checks.
 * @param {Context} ctx
 * @param {Courier} courier
 */
export function addRoutes(ctx, courier) {
  /** @param {URLSearchParams} query */
  async function waits(query) {
    zone = query.get('zone') ?? undefined
    const session = query.get('session')
    const reply = latest?.session === session && Date.now() - latest.at < REPLY_SHOWN_MS ? latest.outcome : undefined
    return { ...(await courier.call('waits', { session })), reply }
  }
  /** @param {URLSearchParams} query */
  async function cancel(query) {
    const { ok, text } = await courier.call('slash', { session: query.get('session'), dir: '/', line: `cancel ${query.get('id')}` })
    if (!ok) throw new Error(text)
    return waits(query)
  }
  /** @type {[string, string[], (query: URLSearchParams, posted: boolean) => Promise<unknown>][]} */
  const routes = [
    ['state', ['GET'], query => askPause(ctx, courier, query.get('session') ?? '', 'status')],
    ['pause', ['POST'], query => askPause(ctx, courier, query.get('session') ?? '', query.get('mode') ?? '')],
    ['resume', ['POST'], query => askPause(ctx, courier, query.get('session') ?? '', 'resume')],
    ['waits', ['GET'], waits],
    ['cancel', ['POST'], cancel],
    ['news', ['POST'], async query => ({ line: await courier.call('news', { dir: query.get('dir') }) })],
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
