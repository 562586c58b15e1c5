// Lets a hook wait for long.

/** @import { EngineInterface as Engine } from 'claude-code' */

/**
 * A hook has only seconds of its own, but its clock stands still while it reads from a child. So one is kept meanwhile.
 * @template T
 * @param {Engine} $
 * @param {Promise<T>} wait
 */
export async function patiently($, wait) {
  const settled = wait.catch(() => {})
  const { token } = await $.process.open({ argv: ['cat'] })
  settled.then(() => $.process.close({ token })).catch(() => {})
  await $.process.read({ token }).catch(() => {})
  return wait
}
