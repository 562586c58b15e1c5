// The command /delay. Only a wait that blocks needs the model: that is handed on to the kit's command.

import { messageOf } from './calls.js'
import { work } from './conversation.js'
import { call } from './courier.js'
import { isAttended, noteHandingOn } from './limits.js'
import { noteOwnCommand } from './status.js'

/** @import { CommandRunInput, EngineInterface as Engine } from 'claude-code' */

const USAGE = `/delay 5m --action "check CI"                 wait here, then report the action
/delay --every 30s --for 5m -- COMMAND        poll here until COMMAND exits 0
/delay add 20m --recheck TEXT                 wake this session later, even if it is closed
/delay list | show ID | cancel ID | fire ID   this session's tasks
/delay grant ID --allow 'bash(git push *)'    let a wake do more than read
/delay continue                               go on after the usage limit resets
/delay pause [force] | resume                 hold this agent, also during a turn`
const TASK_VERB = /^\s*(add|list|show|cancel|fire|grant|continue)(\s|$)/i
/** Before any `--`, a flag that only a stored task has. */
const TASK_FLAG = /^(?:(?!\s--\s).)*--(recheck|observed|reason|allow)\b/s
/** Any program can send a command through the SDK, the agent's own shell too. */
const KEYBOARDS = ['composer', 'bridge']

let hasCommand = false
/** The arguments of a `/delay` that is for the kit's command. @type {string | undefined} */
let waitToHandOn

/** @param {Engine} $ */
export async function addCommand($) {
  const command = {
    name: 'delay',
    description: 'Wait or poll; manage stored tasks; pause the agent',
    argumentHint: 'DURATION | list | cancel ID | continue | pause | resume',
  }
  // Refused if the user or the project has a command of that name.
  hasCommand = await $.command.register({ ...command, immediate: true }).then(Boolean, () => false)
  if (hasCommand) noteOwnCommand($)
}

/**
 * Runs the kit's command, if a wait is to be handed on. Claude Code refuses that until our own command is over, and
 * a one-shot run ends soon after. In between, it waits while the command's row is added.
 * @param {Engine} $
 */
export function handOn($) {
  const args = waitToHandOn
  waitToHandOn = undefined
  if (args !== undefined) $.command.run({ command: 'delay:delay', args }).catch(error => $.ui.log(messageOf(error)))
}

/**
 * @param {Engine} $
 * @param {string} word
 */
async function answerPause($, word) {
  const text = await call($, 'pause', { word }).then(status => status.text, messageOf)
  if (!work.turnId) return { text }
  // An answer in the conversation would show only after the turn, when it is no longer true.
  $.ui.toast(text)
  return {}
}

/**
 * @param {Engine} $
 * @param {CommandRunInput} e
 */
async function answerTasks($, { args, origin }) {
  const typed = isAttended() && KEYBOARDS.includes(origin.kind)
  const text = await call($, 'slash', { line: args, typed }).then(answer => answer.text.replace(/^delay: /, ''), messageOf)
  if (!work.turnId) return { text }
  for (const line of text.split('\n')) $.ui.log(line)
  return {}
}

/**
 * Answers `/delay`, or gives nothing if that is for somebody else's command of that name.
 * @param {Engine} $
 * @param {CommandRunInput} e
 */
export async function answerCommand($, e) {
  const { args, origin } = e
  const [, verb, rest] = args.match(/^\s*(pause|resume)\b(.*)$/is) ?? []
  if (verb) return answerPause($, verb.toLowerCase() === 'resume' ? `resume${rest}` : rest)
  if (TASK_VERB.test(args) || TASK_FLAG.test(args)) return answerTasks($, e)
  if (!hasCommand) return undefined
  if (/^\s*(help|-h|--help)?\s*$/i.test(args)) return { text: `\n${USAGE}` }
  // One word with no number in it is a slip for one of the above.
  if (/^\s*[a-z]+\s*$/i.test(args)) return answerTasks($, e)
  noteHandingOn(origin)
  waitToHandOn = args
  // In the middle of a turn, the row may have to wait.
  $.clock.after(200, () => handOn($))
  return {}
}
