// The page's half of the plugin. It needs only the React that DSH provides.

window.__ModuleLoader__.load({
  id: 'dsh-delay',
  factory(load) {
    const parts = [load('dsh-delay-pause'), load('dsh-delay-chat'), load('dsh-delay-waits')]
    return {
      inject: ['slots'],
      /** @param {import('../dsh.js').PageContext} ctx */
      apply(ctx) {
        document.getElementById('delay-style')?.remove()
        const textContent = parts.map(({ style }) => style).join('\n')
        document.head.append(Object.assign(document.createElement('style'), { id: 'delay-style', textContent }))
        for (const { seat, view } of parts.flatMap(({ views }) => views(ctx))) {
          ctx.slots.inject(seat.name, () => ctx.slots.register(seat, view))
        }
      },
    }
  },
})
