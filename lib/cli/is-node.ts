/** Bun and Deno also give a version of Node, so they are told by their own. */
export const IS_NODE = !('bun' in process.versions || 'deno' in process.versions)
