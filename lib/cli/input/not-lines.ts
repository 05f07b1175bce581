// Signs that an input, which nobody said was lines, is something else.

/** How many lines are searched. */
export const SUSPECT_LINES = 10

/** Tabs, colours, bells and the ASCII field separators are at home in a line of text. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it looks for
const BINARY = /[\x00-\x06\x08\x0e-\x19]/
const AS_ONE = 'To send it as one record, use --whole.'
export const LOOKS_BINARY = `It looks like binary data, and is cut at line ends. ${AS_ONE}`

type Sign = readonly [firstLine: RegExp, message: string]

/** Lines that are sound JSON, and hold more than one record. */
const IN_JSON: readonly Sign[] = [
  [/^\s*\[\s*\{/, 'It is a JSON array, and so one record. For a record from each element, use --format json.'],
  [
    /^\s*\{.{0,200}"type"\s*:\s*"FeatureCollection"/,
    'It is a GeoJSON collection, and so one record. For a record from each feature, use --format json.',
  ],
  [
    /^\{"partition":\d+,"offset":\d+,"timestamp":/,
    'It looks like the output of tail --json. To send the records that it describes, use --format records.',
  ],
]

const IN_TEXT: readonly Sign[] = [
  ...IN_JSON,
  [/^\s*[[{]\s*$/, `It starts like JSON, and is cut at line ends. If it is JSON, use --format json. ${AS_ONE}`],
  [/^-----BEGIN /, `It looks like PEM, and is cut at line ends. ${AS_ONE}`],
  // A tag that this line does not close.
  [
    /^\s*<(\?xml|!|[a-z][\w:.-]*(\s|>\s*(<|$)|$))(?!.*<\/|.*\/>\s*$)/i,
    `It looks like XML or HTML, and is cut at line ends. ${AS_ONE}`,
  ],
]

/** `line` has one character for each byte. Input that must be JSON has its other faults named by its reader. */
export function doubtAboutLine(line: string, isFirst: boolean, mustBeJson: boolean): string | null {
  if (!mustBeJson && BINARY.test(line)) return LOOKS_BINARY
  return (isFirst && (mustBeJson ? IN_JSON : IN_TEXT).find(([pattern]) => pattern.test(line))?.[1]) || null
}
