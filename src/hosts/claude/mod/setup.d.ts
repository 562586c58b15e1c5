// For the type checker only: `delay install` writes setup.js.

interface Tool {
  name: string
  description: string
  parameters: Record<string, unknown>
}

declare const setup: { program: string; store: string; tools: Tool[]; search: Tool; wait: Tool }
export default setup
