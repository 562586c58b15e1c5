// How the page asks the plugin. The files of this folder are joined into the one script that DSH loads.

window.__ModuleLoader__.load({
  id: 'dsh-delay-server',
  factory(load) {
    const { useEffect } = load('react')

    const POLL_MS = 900
    const PATIENCE_MS = 10_000

    /**
     * @param {'GET' | 'POST'} method
     * @param {string} route
     * @param {Record<string, string>} query
     */
    async function ask(method, route, query) {
      const response = await fetch(`api/delay/${route}?${new URLSearchParams(query)}`, { method, signal: AbortSignal.timeout(PATIENCE_MS) })
      const answer = await response.json().catch(() => undefined)
      if (!response.ok || !answer) throw new Error(answer?.error ?? `DSH answered with status ${response.status}`)
      return answer
    }

    /** @param {() => void} look Is called now, and again and again while the page can be seen. */
    function usePoll(look) {
      useEffect(() => {
        const lookIfSeen = () => void (document.hidden || look())
        const timer = setInterval(lookIfSeen, POLL_MS)
        document.addEventListener('visibilitychange', lookIfSeen)
        lookIfSeen()
        return () => {
          clearInterval(timer)
          document.removeEventListener('visibilitychange', lookIfSeen)
        }
      }, [])
    }

    return { ask, usePoll }
  },
})
