// In the chat: a wake's row, the answer to /delay, and a question with no line out of sight.

window.__ModuleLoader__.load({
  id: 'dsh-delay-chat',
  factory(load) {
    const { createElement: h } = load('react')

    const CHAT_ROWS = 'conversation.chat.node'
    const STYLE = `
      [data-question-key] :is(pre, pre code) { white-space: pre-wrap; overflow-wrap: anywhere }
      .delay-wake { display: contents }
      .delay-wake button > span:nth-of-type(2) { flex: initial; min-width: 0; overflow-wrap: anywhere }
      .delay-reply { margin: 0; padding: 8px 12px; max-height: 320px; overflow: auto; border-radius: var(--dsw-radius-md);
        font: 12px/20px var(--ds-font-family-code, monospace); white-space: pre-wrap; overflow-wrap: anywhere;
        color: var(--dsw-alias-label-secondary); background: var(--dsw-alias-bg-module-platform) }
      .delay-reply[data-kind=error] { color: var(--dsw-alias-state-error-primary) }`

    /**
     * DSH titles every plugin's message "Execution requested". This is DSH's own row, with our line as its title.
     * @param {import('../dsh.js').PageContext} ctx
     */
    function triggerRow(ctx) {
      /** @param {import('../dsh.js').TriggerProps} props */
      return function TriggerRow(props) {
        const own = ctx.slots.entries(CHAT_ROWS).findLast(entry => entry.options.key === 'turn-trigger' && entry.component !== TriggerRow)
        if (!own) return null
        const { kind, summary } = props.node.data.source
        if (!kind.startsWith('plugin:delay') || !summary) return h(own.component, props)
        /** @type {typeof props.t} */
        const t = (key, ...rest) => (key === 'message.trigger.request' ? summary : props.t(key, ...rest))
        return h('div', { className: 'delay-wake' }, h(own.component, { ...props, t }))
      }
    }

    /**
     * DSH's own row shows one line until it is clicked.
     * @param {{ node: { outcome: import('../dsh.js').Outcome | null } }} props
     */
    function Reply({ node: { outcome } }) {
      return h('pre', { className: 'delay-reply', 'data-kind': outcome?.kind }, outcome ? outcome.text : '…')
    }

    /** @param {import('../dsh.js').PageContext} ctx */
    const views = ctx => [
      { seat: { name: CHAT_ROWS, key: 'turn-trigger', priority: -1, locale: 'chat' }, view: triggerRow(ctx) },
      { seat: { name: 'conversation.chat.commandview', key: 'delay' }, view: Reply },
    ]
    return { style: STYLE, views, Reply }
  },
})
