// Notes in the conversation where the session works and what it may do, so that it can be resumed like that once it is closed.

import { isAttended } from './limits.js'

/** @import { EngineInterface as Engine, EngineState, JsonValue } from 'claude-code' */

/** A folder or a rule from any other source is in the settings, and comes back by itself. */
const PASSING_SOURCES = ['cli', 'command', 'session']

/** The latest note, with the id of its session. */
let noted = ''
/** What is too slow to look up at each step. @type {{ sandbox: JsonValue, tools: string[] } | undefined} */
let equipment
/** The tools that the session had, in a process that stands in for it. @type {string[] | undefined} */
let formerTools

/**
 * All the tools of one MCP server go by one name.
 * @param {string} tool
 */
const familyOf = tool => tool.split('__', 2).join('__')

/** @param {Engine} $ */
export async function takeFormerTools($) {
  formerTools = (await $.env.get('DELAY_TOOLS'))?.split(',').concat('mcp__delay')
  await $.env.set('DELAY_TOOLS', undefined)
}

/** @param {string} tool */
export const sessionHad = tool => formerTools?.includes(familyOf(tool)) ?? true

/**
 * @param {Engine} $
 * @param {NonNullable<EngineState['rules']>['rules']} all
 */
async function permissions($, all) {
  const { value: mode } = await $.state.get({ plugin: 'engine', key: 'mode' })
  equipment ??= {
    sandbox: /** @type {JsonValue} */ ((await $.settings.read({ key: 'sandbox' })) ?? null),
    tools: [...new Set((await $.tool.list()).map(({ name }) => familyOf(name)))],
  }
  const kept = all.filter(({ behavior, source }) => (behavior === 'allow' ? PASSING_SOURCES.includes(source) : source !== 'engine'))
  /** @param {string} kind */
  const rules = kind => kept.filter(({ behavior }) => behavior === kind).map(({ rule }) => rule)
  return { mode: mode ?? null, rules: { allow: rules('allow'), ask: rules('ask'), deny: rules('deny') }, ...equipment }
}

/** @param {Engine} $ */
async function note($) {
  const { value } = await $.state.get({ plugin: 'engine', key: 'rules' })
  const added = (value?.directories ?? []).filter(({ source }) => PASSING_SOURCES.includes(source)).map(({ path }) => path)
  // A process that was started for a wake has the permissions that delay gave it, so it notes none.
  /** @type {Record<string, JsonValue>} */
  const own = isAttended() ? { permissions: value ? await permissions($, value.rules) : null } : {}
  const place = { dir: await $.session.root(), added, ...own }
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

/** For when the session's tools or settings may have changed. */
export function forgetEquipment() {
  equipment = undefined
}
