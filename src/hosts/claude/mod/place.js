// Notes in the conversation where the session works, so that it can be resumed there once it is closed.

/** @import { EngineInterface as Engine } from 'claude-code' */

/** A folder from any other source is in the settings, and comes back by itself. */
const PASSING_SOURCES = ['cli', 'command', 'session']

/** The latest note, with the id of its session. */
let noted = ''

/** @param {Engine} $ */
async function note($) {
  const { value } = await $.state.get({ plugin: 'engine', key: 'rules' })
  const added = (value?.directories ?? []).filter(({ source }) => PASSING_SOURCES.includes(source)).map(({ path }) => path)
  const place = { dir: await $.session.root(), added }
  const key = JSON.stringify([await $.session.id(), place])
  // A row would put a session on disk in which nothing was ever said.
  if (key === noted || (await $.session.turns()) === 0) return
  noted = key
  await $.session.append({ message: { type: 'system', name: 'delay.place', content: [], data: place } })
}

/**
 * Never fails, as the user's own work must not depend on it.
 * @param {Engine} $
 */
export async function notePlace($) {
  await note($).catch(() => (noted = ''))
}
