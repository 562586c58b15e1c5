// The delay plugin for DSH. It translates between DSH's API and the courier; the rules live in the courier.

import { readFileSync } from 'node:fs'
import { Courier } from './courier.js'
import { Pauses } from './pauses.js'
import { addCommands, addRoutes, addTools } from './surface.js'
import { Wakes } from './wakes.js'

/** @import { Context } from './dsh.js' */
/** @typedef {{ program: string, store: string, tools: { name: string }[] }} Setup */

export const name = 'delay'
// Without sessionController, a resumed session would lose its preset's tools, so the plugin waits for it.
export const inject = ['agents', 'sessions', 'tools', 'commands', 'sessionController']

/** @param {Context} ctx */
export function apply(ctx) {
  /** @type {Setup} */
  const setup = JSON.parse(readFileSync(new URL('setup.json', import.meta.url), 'utf8'))
  const courier = new Courier(setup.program, process.env.DELAY_HOME || setup.store)
  // Pauses come first: a wake that is held at its first step is not claimed until it is released.
  const pauses = new Pauses(ctx, courier)
  const wakes = new Wakes(ctx, courier, pauses)
  addTools(ctx, courier, setup.tools, pauses, wakes)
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
