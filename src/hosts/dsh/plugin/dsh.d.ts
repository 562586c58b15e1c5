// The part of DSH's plugin API that this plugin uses. For the type checker only: it is not installed.

export interface Message {
  id: string
  role: 'user'
  content: { type: string; text?: string }[]
  source: { kind: string; [field: string]: unknown }
}

export interface LogEvent {
  type: string
  data: { id?: string; turn?: number; reason?: TurnEnd; message?: Message }
}

export interface TurnEnd {
  kind: string
}

export interface Session {
  id: string
  seq: number
  header: { cwd: string; origin?: string; parentSession?: string }
  eventAt(seq: number): LogEvent
}

export interface Agent {
  id: string
  status: 'idle' | 'running'
  session: Session
  inbox: { nextTurn: Message[]; remove(id: string): void; prepend(queue: 'next-turn' | 'next-step', message: Message): void }
  followup(message: Message): void
  cancel(cause: { kind: 'user' | 'disposed' }, options: { keepInbox: boolean }): void
}

export interface Execution {
  name: string
  arguments: unknown
  callId: string
  agent?: Agent
  signal: AbortSignal
}

export interface Refusal {
  code: string
  message: string
}

type Next = () => Promise<object>

interface Events {
  'agent/created': (event: { agent: Agent }) => void
  'agent/disposed': (event: { agent: Agent }) => void
  'agent/status': (event: { agent: Agent }) => void
  'agent/inbox/claimed': (event: { agent: Agent; message: Message }) => void
  'agent/pre-step': (step: { agent: Agent; messages: Message[]; step: number; signal: AbortSignal }, next: Next) => Promise<object>
  'session/event': (session: Session, event: LogEvent) => void
  'tools/pre-execute': (execution: Execution, next: Next) => Promise<object>
  'tools/post-execute': (execution: Execution, result: { value?: { kind?: string; jobId: string; output: string } }, next: Next) => Promise<object>
  'approval/request': (request: { agent: Agent; callId?: string }, next: () => Promise<string>) => Promise<string>
}

interface Services {
  approval: { request(question: { agent: Agent; toolName: string; callId: string; reason: string; signal: AbortSignal }): Promise<string> }
  sandboxPolicy: { resolve(scope: { session: Session }): { mode: string } }
  jobs: { kill(id: string, owner: string, reason: string): void; wait(id: string, milliseconds: number, owner: string): Promise<unknown> }
}

export interface Context {
  agents: { get(id: string): Agent | undefined; list(): Agent[] }
  sessions: { flush(session: Session): Promise<boolean> }
  sessionController: { resolveAgent(id: string): Promise<{ agent: Agent; error?: undefined } | { error: Refusal }> }
  tools: {
    guard(refusal: (execution: Execution) => string | undefined): void
    register(tool: { name: string; output: object; execute(input: unknown, execution: Execution): Promise<string> }): void
  }
  commands: {
    register(command: {
      name: string
      description: string
      input?: { hint: string }
      handler(call: { agent: Agent; rawInput: string }): Promise<{ kind: string; text: string }>
    }): void
  }
  connection: {
    fetch: { register(route: { path: string; methods: string[]; requestBody: 'buffered'; fetch(request: Request): Promise<Response> }): void }
  }
  get<Name extends keyof Services>(name: Name): Services[Name] | undefined
  on<Name extends keyof Events>(name: Name, listener: Events[Name], options?: { prepend: boolean }): void
  inject(services: string[], use: (ctx: Context) => void): void
  effect(start: () => () => void): void
}

export interface PageContext {
  slots: {
    inject(slot: string, mount: () => unknown): void
    register(seat: { name: string; id: string; order: number }, view: import('react').FC<{ sessionId: string }>): unknown
  }
}

declare global {
  interface Window {
    __ModuleLoader__: { load(module: { id: string; factory(require: (name: 'react') => typeof import('react')): object }): void }
  }
}
