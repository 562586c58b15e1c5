// The pause button, and its setting.

window.__ModuleLoader__.load({
  id: 'dsh-delay-pause',
  factory(load) {
    const { createElement: h, useEffect, useRef, useState } = load('react')
    const { ask, usePoll } = load('dsh-delay-server')

    /** @typedef {{ phase: 'idle' | 'running' | 'pausing' | 'paused', missed?: boolean, message?: string, warning?: string | null }} State */
    /** @typedef {{ words: string, cause: string }} Fault */

    const STYLE = `
      .delay-pause { display: grid; place-items: center; flex: none; width: 28px; height: 28px; padding: 0; border: 0;
        border-radius: 999px; background: none; color: var(--dsw-alias-label-secondary, currentColor); opacity: .68; cursor: pointer }
      .delay-pause:hover:not([aria-disabled=true]) { background: var(--dsw-alias-interactive-bg-hover) }
      .delay-pause:focus-visible { outline: 2px solid currentColor; outline-offset: -2px }
      .delay-pause[data-phase=idle] { opacity: .26; cursor: default }
      .delay-pause[data-phase=pausing] { animation: delay-pulse 1.2s ease-in-out infinite }
      .delay-pause[data-phase=paused] { opacity: 1; color: #6685ad }
      @keyframes delay-pulse { 50% { opacity: .3 } }
      @media (prefers-reduced-motion: reduce) { .delay-pause[data-phase=pausing] { animation: none; opacity: .45 } }
      .delay-words { font-size: 13px; line-height: 20px; white-space: nowrap; color: var(--dsw-alias-label-secondary, currentColor) }
      .delay-words:empty { position: absolute }
      .delay-words[role=alert] { color: var(--dsw-alias-state-error-primary) }
      .delay-setting { display: flex; align-items: center; gap: 48px; padding: 16px 0; font-size: 14px; line-height: 22px;
        color: var(--dsw-alias-label-primary); border-bottom: .5px solid var(--dsw-alias-border-l2) }
      .delay-setting > div { display: flex; flex: 1; flex-direction: column; gap: 4px; min-width: 0 }
      .delay-setting small { font-size: 12px; line-height: 18px; color: var(--dsw-alias-label-tertiary); overflow-wrap: anywhere }
      .delay-setting small[role=alert] { color: var(--dsw-alias-state-error-primary) }
      .delay-setting select { height: 36px; padding: 0 10px; border: 0; border-radius: var(--dsw-radius-md); font: inherit;
        color: inherit; background: var(--dsw-alias-bg-module-platform); cursor: pointer }`
    const NAMES = { idle: 'Pause agent', running: 'Pause agent', pausing: 'Cancel the pending pause', paused: 'Resume agent' }
    const WORDS = { idle: '', running: '', pausing: 'Pausing…', paused: 'Paused' }
    const BARS = 'M4 3.5a1 1 0 0 1 1-1h1a1 1 0 0 1 1 1v9a1 1 0 0 1-1 1H5a1 1 0 0 1-1-1zm5 0a1 1 0 0 1 1-1h1a1 1 0 0 1 1 1v9a1 1 0 0 1-1 1h-1a1 1 0 0 1-1-1z'
    const ARROW = 'M4.5 3.4a1 1 0 0 1 1.53-.85l7.2 4.6a1 1 0 0 1 0 1.7l-7.2 4.6a1 1 0 0 1-1.53-.85z'

    /**
     * A session's last known state, what has gone wrong since, and a way to change it.
     * @param {string} session
     */
    function usePause(session) {
      const [state, setState] = useState(/** @type {State} */ ({ phase: 'idle' }))
      const [lookFault, setLookFault] = useState(/** @type {Fault | undefined} */ (undefined))
      const [actionFault, setActionFault] = useState(/** @type {Fault & { phase: string } | undefined} */ (undefined))
      const requests = useRef({ isLooking: false, isActing: false, actions: 0 }).current

      async function look() {
        if (requests.isLooking || requests.isActing) return
        const actionsBefore = requests.actions
        requests.isLooking = true
        try {
          const answer = await ask('GET', 'state', { session })
          // An answer from before a click would undo it.
          if (requests.actions === actionsBefore) setState(answer)
          setLookFault(undefined)
        } catch (error) {
          setLookFault({ words: 'Pause state unknown', cause: String(error) })
        }
        requests.isLooking = false
      }

      async function toggle() {
        if (state.phase === 'idle' || requests.isActing) return
        const route = state.phase === 'running' ? 'pause' : 'resume'
        requests.isActing = true
        requests.actions++
        setActionFault(undefined)
        try {
          setState(await ask('POST', route, { session }))
        } catch (error) {
          setActionFault({ words: `Could not ${route}`, cause: String(error), phase: state.phase })
        }
        requests.isActing = false
      }

      useEffect(() => setActionFault(fault => (fault?.phase === state.phase ? fault : undefined)), [state.phase])
      usePoll(look)
      return { state, fault: actionFault ?? lookFault, toggle }
    }

    /** @param {{ session: string }} props */
    function PauseControl({ session }) {
      const { state, fault, toggle } = usePause(session)
      const { phase, message, missed, warning } = state
      const button = {
        type: /** @type {const} */ ('button'),
        className: 'delay-pause',
        'data-phase': phase,
        'aria-label': NAMES[phase],
        'aria-disabled': phase === 'idle',
        title: [NAMES[phase], fault?.cause ?? warning ?? message].filter(Boolean).join(': '),
        /** @param {import('react').MouseEvent} click */
        onClick(click) {
          // The second half of a double click would undo the first.
          if (click.detail <= 1) toggle()
        },
      }
      const icon = h('path', { d: phase === 'paused' ? ARROW : BARS, fill: 'currentColor' })
      const words = missed ? 'Ended before the pause' : WORDS[phase]
      return [
        fault && h('span', { key: 'fault', className: 'delay-words', role: 'alert', title: fault.cause }, fault.words),
        h('span', { key: 'words', className: 'delay-words', role: 'status', title: message }, fault ? '' : words),
        h('button', { key: 'button', ...button }, h('svg', { width: 16, height: 16, viewBox: '0 0 16 16', 'aria-hidden': true }, icon)),
      ]
    }

    /**
     * In a subagent's view it is the parent's button, since the two are paused together.
     * @param {import('../dsh.js').SessionProps} props
     */
    function PauseButton({ sessionId, useSession }) {
      const session = useSession(({ subagent }) => subagent?.address.parentSessionId) ?? sessionId
      return h(PauseControl, { key: session, session })
    }

    function PauseSetting() {
      const [setting, setSetting] = useState(/** @type {{ mode?: string, warning?: string }} */ ({}))
      /** @param {Promise<object>} answer */
      const show = answer => answer.then(setSetting, error => setSetting(before => ({ ...before, warning: error.message })))
      useEffect(() => void show(ask('GET', 'setting', {})), [])
      /** @param {import('react').ChangeEvent<HTMLSelectElement>} event */
      const onChange = event => show(ask('POST', 'setting', { mode: event.target.value }))
      return h(
        'div',
        { className: 'delay-setting' },
        h(
          'div',
          null,
          h('label', { htmlFor: 'delay-mode' }, 'Pause granularity'),
          h('small', null, 'For the pause button and /pause. Safe lets the running step finish; Force cancels it.'),
          setting.warning && h('small', { role: 'alert' }, setting.warning),
        ),
        h(
          'select',
          { id: 'delay-mode', value: setting.mode ?? 'safe', disabled: !setting.mode, onChange },
          h('option', { value: 'safe' }, 'Safe (wait)'),
          h('option', { value: 'force' }, 'Force (stop)'),
        ),
      )
    }

    const views = [
      // The button comes last in its slot, which is as near to Send as DSH allows.
      { seat: { name: 'conversation.input.right', id: 'delay', order: 1000 }, view: PauseButton },
      { seat: { name: 'settings.general.item', id: 'delay', order: 50 }, view: PauseSetting },
    ]
    return { style: STYLE, views: () => views }
  },
})
