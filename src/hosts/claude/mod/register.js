// The delay mod for Claude Code. It translates between Claude Code's API and the courier; it knows only which turns are limited, and the other rules live in the courier.
//
// A mod may hook an event only once, so every hook is here, and calls on the modules that care. Claude Code reads the
// source to see what a mod does: `$` may only be passed to function declarations, and never kept in a variable.

import { serveApproval, turnBack } from './approval.js'
import { messageOf } from './calls.js'
import { addCommand, answerCommand, handOn } from './command.js'
import { catchUp } from './conclusions.js'
import { noteArrival, noteStop, noteTurn, noteTurnEnd, report } from './conversation.js'
import { startCourier } from './courier.js'
import { answerForGrant, gate, isLimited, mayNotAsk, NO_DIALOG } from './gate.js'
import { beginTurn, forget, isAttended, noteRow, noteSubmission, restore, runCommand } from './limits.js'
import { answerBreak, cancellable, holdAfterTools, noteTyping, request, servePauses } from './pauses.js'
import { forgetEquipment, notePlace } from './place.js'
import { refreshWaits, serveStatus, showNews } from './status.js'
import { addTools, answerTool, judgeOwnTool, stopWaits } from './tools.js'
import { repeatsWake, showMenu } from './usage.js'
import { addEvidenceUnasked, claimAtStart, isWakeLine, noteClassicEvent, noteFailure, noteWakeEnd, noteWakeStart, serveWakes, withEvidence } from './wakes.js'

/** Settles once our tools and command are there. @type {Promise<void> | undefined} */
let ready

/** @type {import('claude-code').Register} */
export const register = on => {
  on('session.start', async ($, e, next) => {
    serveWakes($)
    servePauses()
    serveStatus($, e)
    serveApproval($, e)
    startCourier($, () => report($))
    ready = Promise.all([addTools($), addCommand($)])
      .then(() => claimAtStart($))
      .then(() => (isAttended() ? catchUp($) : undefined))
      .catch(error => $.ui.log(messageOf(error), { to: 'debug' }))
    refreshWaits($)
    ready.then(() => showNews($)).catch(() => {})
    // A prompt that waits for this hook is lost if the user moves the session meanwhile. One that waits in its own is not.
    if (!e.isInteractive) await ready
    return next(e)
  })
  on('classic.SessionStart', async ($, e, next) => {
    noteClassicEvent()
    if (e.source === 'compact') await restore($)
    else forget()
    if (e.source === 'fork') await noteArrival($)
    await report($)
    refreshWaits($)
    return next(e)
  })
  on('session.load', async ($, e, next) => {
    const loaded = await next(e)
    if (!loaded.skip) forget()
    await report($)
    refreshWaits($)
    if (!loaded.skip) await catchUp($)
    return loaded
  })
  on('session.state', async ($, e, next) => {
    await restore($)
    await report($)
    return next(e)
  })
  on('state.set', { plugin: 'engine', key: ['mode', 'rules'] }, async ($, e, next) => {
    const result = await next(e)
    await notePlace($)
    return result
  })
  on('session.stop', async ($, e, next) => {
    await noteStop($)
    return next(e)
  })

  on('prompt.submit', async ($, e, next) => {
    if (await repeatsWake($, e)) return { drop: 'delay has taken this up itself' }
    noteSubmission(e)
    await ready
    await addEvidenceUnasked($)
    const entered = await next(e)
    if (!entered.drop) await noteTyping($, e)
    return entered
  })
  // A mod's own prompt skips its `prompt.submit`, but not this.
  on('classic.UserPromptSubmit', async ($, e, next) => withEvidence($, e.prompt, await next(e))).catch(($, e, next) =>
    isWakeLine(e.prompt) ? { block: 'delay failed to claim this wake' } : next(e),
  )
  // What is typed during a turn may join it, and then comes in by another door.
  on('session.append', { door: ['prompt', 'command'] }, async ($, e, next) => {
    handOn($)
    await noteRow($, e)
    return next(e)
  })
  on('command.run', async ($, e, next) => {
    const result = await runCommand($, e, () => next(e))
    forgetEquipment()
    await notePlace($)
    return result
  })
  on('command.run', { command: 'rate-limit-options' }, (_, e, next) => showMenu(() => next(e)))
  on('command.run', { command: 'delay' }, async ($, e, next) => (await answerCommand($, e)) ?? next(e))

  on('turn.start', async ($, e, next) => {
    await noteTurn($, e)
    if (!e.agentId) await noteWakeStart($)
    forgetEquipment()
    await beginTurn($, e)
    return next(e)
  })
  on('turn.step', async function* ($, e, next) {
    const prepare = async () => {
      await noteTurn($, e)
      await restore($)
      if (!e.agentId) await notePlace($)
    }
    return yield* request($, e, next.signal, prepare, () => next(e))
  })
  on('classic.PostToolBatch', async ($, e, next) => holdAfterTools($, e.agent_id, next.signal, await next(e)))
  on('classic.StopFailure', ($, e, next) => {
    if (!e.agent_id) noteFailure(e.error, e.last_assistant_message ?? '')
    return next(e)
  })
  on('turn.complete', async ($, e, next) => {
    try {
      if (!e.agentId) await noteWakeEnd($, e)
    } finally {
      noteTurnEnd($, e)
      stopWaits(e.agentId)
    }
    return next(e)
  })

  // A hook that fails is skipped, and the call would run. So the gate has a second answer.
  on('tool.call', ($, e, next) => (next.origin.plugin === 'delay' ? next(e) : (answerBreak(e) ?? gate($, e, () => next(e))))).catch(async ($, e, next) =>
    next.called || !(await isLimited($, e.agentId)) ? next(e) : { deny: `delay: the gate failed (${next.error.message ?? next.error.kind})` },
  )
  // Only a hook that names it hears the tool that runs scripts.
  // @ts-expect-error The types list that tool only where it is turned on.
  on('tool.call', { tool: 'REPL' }, async ($, e, next) => ((await isLimited($, e.agentId)) ? { deny: 'delay: a woken turn may not run scripts' } : next(e)))
  on('tool.check', async ($, e, next) => {
    const verdict = await next(e)
    return next.origin.plugin === 'delay' ? turnBack(e, verdict) : answerForGrant($, e, judgeOwnTool(e, verdict))
  }).catch(($, e, next) => (next.origin.plugin === 'delay' ? { decision: 'deny' } : next(e)))
  on('classic.PermissionRequest', async ($, e, next) =>
    (await mayNotAsk($, e.agent_id)) ? { decision: { behavior: 'deny', message: NO_DIALOG } } : next(e),
  )
  on('tool.run', ($, e, next) => cancellable(e, () => next(e)))
  on('tool.run', { tool: /^mcp__delay__delay_/ }, ($, e, next) => answerTool($, e, next.signal))
}
