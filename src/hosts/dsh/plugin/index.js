// The delay plugin for DSH. It translates between DSH's API and the courier; it knows only which turns are limited, and the other rules live in the courier.

import { readFileSync } from 'node:fs'
import { Courier } from './courier.js'
import { guardTools } from './gate.js'
import { Inboxes } from './inbox.js'
import { Limits } from './limits.js'
import { Pauses } from './pauses.js'
import { superviseSteps } from './steps.js'
import { addCommands, addRoutes } from './surface.js'
import { addTools } from './tools.js'
import { followUsage } from './usage.js'
import { Wakes } from './wakes.js'

/** @import { Context } from './dsh.js' */
/** @typedef {{ program: string, store: string, tools: { name: string }[] }} Setup */

export const name = 'delay'
// Without sessionController, a resumed session would lose its preset's tools, so the plugin waits for it.
export const inject = ['agents', 'sessions', 'tools', 'commands', 'sessionController', 'workingDirectory']

/** @param {Context} ctx */
export function apply(ctx) {
  /** @type {Setup} */
  const setup = JSON.parse(readFileSync(new URL('setup.json', import.meta.url), 'utf8'))
  const courier = new Courier(setup.program, process.env.DELAY_HOME || setup.store)
  const inboxes = new Inboxes(ctx)
  const limits = new Limits(ctx, inboxes)
  const pauses = new Pauses(ctx, { courier, inboxes, limits })
  const wakes = new Wakes(ctx, { courier, inboxes, limits, pauses })
  const parts = { courier, inboxes, limits, pauses, wakes }
  superviseSteps(ctx, parts)
  guardTools(ctx, parts)
  addTools(ctx, parts, setup.tools)
  followUsage(ctx, parts)
  addCommands(ctx, courier)
  ctx.inject(['connection'], web => addRoutes(web, courier))
  ctx.effect(() => {
    courier.start(() => pauses.report())
    return () => {
      wakes.withdrawAll()
      courier.stop()
    }
  })
}
