// Above the composer: a chip for each thing that the session is waiting for, and what happened while the user was away.

window.__ModuleLoader__.load({
  id: 'dsh-delay-waits',
  factory(load) {
    const { createElement: h, useEffect, useRef, useState } = load('react')
    const { ask, usePoll } = load('dsh-delay-server')
    const { Reply } = load('dsh-delay-chat')

    /** @typedef {{ id: string, what: string, when: string, time: number | null }} Wait */
    /** @typedef {{ tasks: Wait[], count: number, reply?: import('../dsh.js').Outcome }} Waits */

    const MAX_CHIPS = 3
    const STYLE = `
      .delay-dock { display: flex; flex-wrap: wrap; align-items: center; gap: 6px; box-sizing: border-box; width: 100%;
        max-width: var(--dsh-composer-card-max-width, 780px); margin: 0 auto; padding: 0 8px; font-size: 12px; line-height: 24px;
        color: var(--dsw-alias-label-secondary, currentColor) }
      .delay-dock:empty { display: none }
      .delay-dock .delay-reply { flex: 1 0 100%; box-sizing: border-box }
      .delay-dock [role=alert] { color: var(--dsw-alias-state-error-primary) }
      .delay-chip { display: flex; align-items: center; max-width: 100%; padding-left: 10px; border-radius: 12px;
        overflow-wrap: anywhere; background: var(--dsw-alias-bg-module-platform) }
      .delay-chip button { flex: none; width: 24px; height: 24px; padding: 0; border: 0; border-radius: 12px; font: inherit;
        color: inherit; background: none; cursor: pointer }
      .delay-chip button:hover { background: var(--dsw-alias-interactive-bg-hover) }`

    /** @param {Wait} wait */
    function wordsFor({ what, when, time }) {
      if (time === null) return `${what} ${when}`
      const date = new Date(time)
      const isToday = date.toDateString() === new Date().toDateString()
      return `Waiting: ${what} ${when} ${date.toLocaleString([], { timeStyle: 'short', dateStyle: isToday ? undefined : 'medium' })}`
    }

    /** @param {{ words: string, action: string, onClick: () => void }} props */
    function Chip({ words, action, onClick }) {
      // By the second half of a double click, another chip may be in this one's place.
      const once = (/** @type {import('react').MouseEvent} */ click) => click.detail <= 1 && onClick()
      return h('span', { className: 'delay-chip' }, words, h('button', { type: 'button', 'aria-label': action, title: action, onClick: once }, '×'))
    }

    /** Each project's line is given only once, so it is kept from session to session until it is dismissed. @type {Map<string, string>} */
    const news = new Map()

    /** @param {{ dir: string }} props */
    function News({ dir }) {
      const [words, setWords] = useState(news.get(dir))
      useEffect(() => {
        ask('POST', 'news', { dir })
          .then(({ line }) => {
            if (line) news.set(dir, line)
            setWords(news.get(dir))
          })
          .catch(() => {})
      }, [])
      function onClick() {
        news.delete(dir)
        setWords(undefined)
      }
      return words && h(Chip, { words, action: 'Dismiss', onClick })
    }

    /**
     * DSH shows no chat in a session that has had no turn, and folds a command away with the turn before it.
     * @param {string} reply
     */
    function isInChat(reply) {
      const rows = [...document.querySelectorAll('.delay-reply')].filter(row => !row.closest('.delay-dock'))
      return rows.some(row => row.textContent === reply && row.checkVisibility())
    }

    /** @param {{ session: string }} props */
    function Chips({ session }) {
      const [waits, setWaits] = useState(/** @type {Waits} */ ({ tasks: [], count: 0 }))
      const [fault, setFault] = useState('')
      const isLooking = useRef(false)
      const query = { session, zone: Intl.DateTimeFormat().resolvedOptions().timeZone }
      usePoll(async () => {
        if (isLooking.current) return
        isLooking.current = true
        // The pause button already says when the plugin can't be reached.
        await ask('GET', 'waits', query).then(setWaits, () => {})
        isLooking.current = false
      })

      /** @param {Wait} wait */
      function chip(wait) {
        function onClick() {
          setFault('')
          ask('POST', 'cancel', { ...query, id: wait.id }).then(setWaits, error => setFault(error.message))
        }
        return h(Chip, { key: wait.id, words: wordsFor(wait), action: `Cancel task ${wait.id}`, onClick })
      }
      return [
        waits.reply && !isInChat(waits.reply.text) && h(Reply, { key: 'reply', node: { outcome: waits.reply } }),
        ...waits.tasks.slice(0, MAX_CHIPS).map(chip),
        waits.count > MAX_CHIPS && h('span', { key: 'more' }, `and ${waits.count - MAX_CHIPS} more: /delay list`),
        fault && h('span', { key: 'fault', role: 'alert' }, fault),
      ]
    }

    /** @param {import('../dsh.js').SessionProps} props */
    function Dock({ sessionId, useSessions }) {
      const dir = useSessions(({ byId }) => byId[sessionId]?.cwd)
      return h('div', { className: 'delay-dock' }, dir && h(News, { key: `news-${sessionId}`, dir }), h(Chips, { key: sessionId, session: sessionId }))
    }

    return { style: STYLE, views: () => [{ seat: { name: 'conversation.input.dock', id: 'delay', order: 10 }, view: Dock }] }
  },
})
