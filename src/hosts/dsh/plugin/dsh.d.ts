// The part of DSH's plugin API that this plugin uses, and the types that its files share.
// For the type checker only: it is not installed.

/** The objects that make up this plugin. */
export interface Parts {
  courier: import('./courier.js').Courier
  inboxes: import('./inbox.js').Inboxes
  limits: import('./limits.js').Limits
  pauses: import('./pauses.js').Pauses
  wakes: import('./wakes.js').Wakes
}

/** What a limited turn is held to. It is kept in the session's log. */
export interface Limit {
  /** The session that took the wake, which a fork or a subagent is not. */
  session: string
  attempt: string
  /** Any turn but the one that the wake began. */
  continued: boolean
  /** The wake's own turn, or its continuation after a forced pause: the wake ends as this turn does. */
  isWake: boolean
}

export interface Source {
  kind: string
  form?: string
  summary?: string
  senderSessionId?: string
  limit?: Limit
}

export interface Message {
  id: string
  role: 'user'
  content: { type: string; text?: string }[]
  source: Source
}

export type Queue = 'next-turn' | 'next-step'

/** A message that a step has taken, and where from. */
export interface Taken {
  queue: Queue
  message: Message
}

export type LogEvent =
  | { type: 'turn/start' | 'command/run' | 'command/done' | 'working-directory/change' }
  | { type: 'turn/end'; time: number; data: { reason: TurnEnd } }
  | { type: 'user/message'; data: Message }
  | { type: 'assistant/message'; data: { message: Message } }
  | { type: 'agent/inbox/spliced'; data: { target: Queue; start: number; removedCount?: number; inserted: Message[]; outcome?: 'canceled' } }

export interface TurnEnd {
  kind: string
  reason?: { kind: string }
  error?: { message: string; code?: string; status?: number; providerRetryAfterMs?: number }
}

export interface Session {
  id: string
  seq: number
  inheritedEventCount: number
  header: { origin?: string; parentSession?: string }
  eventAt(seq: number): LogEvent
}

export interface Agent {
  id: string
  status: 'idle' | 'running'
  session: Session
  ctx: { fiber: { assertActive(): void } }
  inbox: {
    nextTurn: Message[]
    nextStep: Message[]
    claim(queue: Queue, turn: number): Message[]
    remove(id: string): void
    prepend(queue: Queue, message: Message): void
    splice(queue: Queue, start: number, count: number, inserted: Message[]): void
  }
  send(message: Message, queue: Queue, wakes: boolean): void
  followup(message: Message): void
  cancel(cause: { kind: 'user' | 'disposed' }, options: { keepInbox: boolean }): void
}

export interface Step {
  agent: Agent
  messages: Message[]
  turn: number
  step: number
  signal: AbortSignal
}

export type Decision = { kind: 'reject' } | { kind: 'enter'; messages: Message[] }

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

/** The answer to a slash command. */
export interface Outcome {
  kind: string
  text: string
}

type Next = () => Promise<object>

interface Events {
  'agent/created': (event: { agent: Agent }) => void
  'agent/disposed': (event: { agent: Agent }) => void
  'agent/status': (event: { agent: Agent }) => void
  'agent/inbox/claimed': (event: { agent: Agent; message: Message }) => void
  'agent/inbox/inserted': (event: { agent: Agent; message: Message }) => void
  'agent/inbox/discarded': (event: { agent: Agent; message: Message }) => void
  'agent/pre-step': (step: Step, next: () => Promise<Decision>) => Promise<Decision>
  'session/event': (session: Session, event: LogEvent) => void
  'tools/pre-execute': (execution: Execution, next: Next) => Promise<object>
  'tools/post-execute': (execution: Execution, result: { value?: { kind?: string; jobId: string; output: string } }, next: Next) => Promise<object>
  'user-questions/request': (request: { agent?: Agent; questions: { id: string }[] }, next: Next) => Promise<object>
  'approval/request': (request: { agent: Agent; callId?: string }, next: () => Promise<string>) => Promise<string>
}

interface Services {
  workspaceRegistry: { archivedSessionIds: readonly string[] }
  approval: { effectivePolicy(session: Session): 'ask' | 'never' }
  userQuestions: {
    ask(request: {
      questions: { id: string; header: string; question: string; detail: string; options: { label: string }[] }[]
      agent: Agent
      signal: AbortSignal
    }): Promise<{ answers: { selected: string[]; custom?: string }[] }>
  }
  sandboxPolicy: { resolve(scope: { session: Session }): { mode: string } }
  permissionPresets: { current(session: Session): string }
  typertGateway: { hasLiveClient(): boolean }
  jobs: {
    kill(id: string, owner: string, reason: string): void
    wait(id: string, milliseconds: number, owner: string): Promise<unknown>
    events: { subscribe(filter: { owners: 'all' }, listener: (event: { type: string; job: { id: string; owner?: string } }) => void): void }
  }
}

export interface Context {
  agents: { get(id: string): Agent | undefined; list(): Agent[] }
  sessions: { flush(session: Session): Promise<boolean> }
  sessionController: { resolveAgent(id: string): Promise<{ agent: Agent; error?: undefined } | { error: Refusal }> }
  workingDirectory: { get(session: Session): string; ensure(agent: Agent): Promise<string> }
  tools: {
    get(name: string, agent: Agent): object | undefined
    guard(refusal: (execution: Execution) => string | undefined): void
    register(tool: { name: string; output: object; execute(input: unknown, execution: Execution): Promise<string> }): void
  }
  commands: {
    register(command: {
      name: string
      description: string
      input?: { hint: string }
      handler(call: { agent: Agent; rawInput: string }): Promise<Outcome>
    }): void
  }
  connection: {
    fetch: { register(route: { path: string; methods: string[]; requestBody: 'buffered'; fetch(request: Request): Promise<Response> }): void }
  }
  get<Name extends keyof Services>(name: Name): Services[Name] | undefined
  on<Name extends keyof Events>(name: Name, listener: Events[Name], options?: { prepend: boolean }): void
  inject(services: string[], use: (ctx: Context & Services) => void): void
  effect(start: () => () => void): void
}

export interface SessionProps {
  sessionId: string
  useSession<Value>(select: (session: { subagent: { address: { parentSessionId: string } } | null }) => Value): Value
  useSessions<Value>(select: (sessions: { byId: Record<string, { cwd?: string } | undefined> }) => Value): Value
}

export interface TriggerProps {
  node: { data: Pick<Message, 'content' | 'source'> }
  t(key: string, ...rest: unknown[]): string
}

export interface Seat {
  name: string
  id?: string
  order?: number
  key?: string
  priority?: number
  locale?: string
}

export interface PageContext {
  slots: {
    inject(slot: string, mount: () => unknown): void
    register(seat: Seat, view: import('react').FC<never>): unknown
    entries(slot: string): { options: Seat; component: import('react').FC<TriggerProps> }[]
  }
}

interface PagePart {
  style: string
  views(ctx: PageContext): { seat: Seat; view: import('react').FC<never> }[]
}

/** What the files in page/ give to one another. */
interface PageModules {
  react: typeof import('react')
  'dsh-delay-server': {
    ask(method: 'GET' | 'POST', route: string, query: Record<string, string>): Promise<any>
    usePoll(look: () => void): void
  }
  'dsh-delay-pause': PagePart
  'dsh-delay-chat': PagePart & { Reply: import('react').FC<{ node: { outcome: Outcome } }> }
  'dsh-delay-waits': PagePart
}

declare global {
  interface Window {
    __ModuleLoader__: { load(module: { id: string; factory(load: <Name extends keyof PageModules>(name: Name) => PageModules[Name]): object }): void }
  }
}
