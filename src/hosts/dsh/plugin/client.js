// The page's half of the plugin: the pause button and its setting. It needs only the React that DSH provides.

window.__ModuleLoader__.load({
  id: 'dsh-delay',
  factory(require) {
    const { createElement: h, useEffect, useRef, useState } = require('react')

    /** @typedef {{ phase: 'idle' | 'running' | 'pausing' | 'paused', missed?: boolean, message?: string, warning?: string | null }} State */

    const POLL_MS = 900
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
      .delay-spoken { position: absolute; width: 1px; height: 1px; overflow: hidden; clip-path: inset(50%) }
      .delay-setting { display: flex; align-items: center; gap: 48px; padding: 16px 0; font-size: 14px; line-height: 22px;
        color: var(--dsw-alias-label-primary); border-bottom: .5px solid var(--dsw-alias-border-l2) }
      .delay-setting > div { display: flex; flex: 1; flex-direction: column; gap: 4px; min-width: 0 }
      .delay-setting small { font-size: 12px; line-height: 18px; color: var(--dsw-alias-label-tertiary); overflow-wrap: anywhere }
      .delay-setting small[role=alert] { color: var(--dsw-alias-state-error-primary) }
      .delay-setting select { height: 36px; padding: 0 10px; border: 0; border-radius: var(--dsw-radius-md); font: inherit;
        color: inherit; background: var(--dsw-alias-bg-module-platform); cursor: pointer }`
    const NAMES = { idle: 'Pause agent', running: 'Pause agent', pausing: 'Cancel the pending pause', paused: 'Resume agent' }
    const BARS = 'M4 3.5a1 1 0 0 1 1-1h1a1 1 0 0 1 1 1v9a1 1 0 0 1-1 1H5a1 1 0 0 1-1-1zm5 0a1 1 0 0 1 1-1h1a1 1 0 0 1 1 1v9a1 1 0 0 1-1 1h-1a1 1 0 0 1-1-1z'
    const ARROW = 'M4.5 3.4a1 1 0 0 1 1.53-.85l7.2 4.6a1 1 0 0 1 0 1.7l-7.2 4.6a1 1 0 0 1-1.53-.85z'

    /**
     * @param {'GET' | 'POST'} method
     * @param {string} route
     * @param {Record<string, string>} query
     */
    async function ask(method, route, query) {
      const response = await fetch(`api/delay/${route}?${new URLSearchParams(query)}`, { method })
      const answer = await response.json()
      if (!response.ok) throw new Error(answer.error)
      return answer
    }

    /** @param {{ sessionId: string }} props */
    function PauseButton({ sessionId }) {
      const [state, setState] = useState(/** @type {State} */ ({ phase: 'idle' }))
      const latest = useRef(0)
      /**
       * Only the answer to the latest question counts, so a slow poll can't undo a click.
       * @param {'GET' | 'POST'} method
       * @param {string} route
       */
      const show = async (method, route) => {
        const mine = ++latest.current
        const answer = await ask(method, route, { session: sessionId }).catch(error => ({ phase: 'idle', warning: error.message }))
        if (mine === latest.current) setState(answer)
      }
      useEffect(() => {
        const look = () => document.hidden || show('GET', 'state')
        const timer = setInterval(look, POLL_MS)
        document.addEventListener('visibilitychange', look)
        look()
        return () => {
          clearInterval(timer)
          document.removeEventListener('visibilitychange', look)
        }
      }, [sessionId])

      const { phase, message, missed, warning } = state
      const button = {
        type: /** @type {const} */ ('button'),
        className: 'delay-pause',
        'data-phase': phase,
        'aria-label': NAMES[phase],
        'aria-disabled': phase === 'idle',
        title: [NAMES[phase], warning ?? message].filter(Boolean).join(': '),
        onClick: () => phase === 'idle' || show('POST', phase === 'running' ? 'pause' : 'resume'),
      }
      const icon = h('path', { d: phase === 'paused' ? ARROW : BARS, fill: 'currentColor' })
      const spoken = missed || phase === 'pausing' || phase === 'paused' ? message : ''
      return [
        h('button', { key: 'button', ...button }, h('svg', { width: 16, height: 16, viewBox: '0 0 16 16', 'aria-hidden': true }, icon)),
        h('span', { key: 'spoken', className: 'delay-spoken', role: 'status' }, spoken),
      ]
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

    return {
      inject: ['slots'],
      /** @param {import('./dsh.js').PageContext} ctx */
      apply(ctx) {
        document.getElementById('delay-style')?.remove()
        document.head.append(Object.assign(document.createElement('style'), { id: 'delay-style', textContent: STYLE }))
        // The button comes last in its slot, which is as near to Send as DSH allows.
        const seats = [
          { name: 'conversation.input.right', order: 1000, view: PauseButton },
          { name: 'settings.general.item', order: 50, view: PauseSetting },
        ]
        for (const { name, order, view } of seats) ctx.slots.inject(name, () => ctx.slots.register({ name, id: 'delay', order }, view))
      },
    }
  },
})
