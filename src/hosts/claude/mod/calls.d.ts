// For the type checker only: `delay install` puts the shared file here.

export * from '../../protocol/calls.js'
