import { driverOf } from './clients.ts'
import { formatNumber } from './format.ts'
import { type Contest, figureOf, METRIC_LABELS, titleOf } from './results.ts'
import { isMillrace } from './targets.ts'
import { NATIVE, workloadNamed } from './workloads.ts'

const COLUMNS = 3
const MARGIN = 16
const LEGEND_HEIGHT = 28
const PANEL = { width: 340, headHeight: 42, gap: 18 }
const BAR = { left: 104, maxWidth: 156, height: 13, pitch: 18 }
const COLOURS = { Millrace: '#0b6bcb', 'Java, C and Go clients': '#5b6470', 'JavaScript clients': '#e0a030' }

function colourOf(client: string): string {
  if (isMillrace(driverOf(client))) return COLOURS.Millrace
  return NATIVE.includes(client) ? COLOURS['Java, C and Go clients'] : COLOURS['JavaScript clients']
}

function text(x: number, y: number, content: string, attributes = ''): string {
  return `<text x="${Math.round(x)}" y="${y}" ${attributes}>${content}</text>`
}

function bar(x: number, y: number, width: number, colour: string): string {
  return `<rect x="${x}" y="${y}" width="${width.toFixed(1)}" height="${BAR.height}" fill="${colour}"/>`
}

/** One contest's bars, which start at zero and share a scale. */
function drawPanel(contest: Contest, left: number, top: number): string[] {
  const { headline } = workloadNamed(contest.workload)
  const clients = Object.keys(contest.outcomes)
  const values = clients.map((client) => figureOf(contest, client, headline))
  const largest = Math.max(...values.map(Number))
  const better = headline === 'recordsPerSecond' ? 'more' : 'less'
  const bars = clients.flatMap((client, row) => {
    const value = values[row]
    const y = top + PANEL.headHeight + row * BAR.pitch
    const width = value ? Math.max(1, (BAR.maxWidth * value) / largest) : 0
    return [
      text(left + BAR.left - 6, y + 11, client, 'text-anchor="end"'),
      bar(left + BAR.left, y, width, colourOf(client)),
      text(left + BAR.left + width + 5, y + 11, value === null ? 'failed' : formatNumber(value)),
    ]
  })
  return [
    text(left, top + 14, titleOf(contest), 'font-weight="bold"'),
    text(left, top + 31, `${METRIC_LABELS[headline]}, ${better} is better`, 'fill="#5b6470"'),
    ...bars,
  ]
}

/** A bar chart for each contest, as one SVG image. */
export function drawChart(contests: Contest[]): string {
  const shapes = Object.entries(COLOURS).flatMap(([label, colour], column) => [
    bar(MARGIN + column * PANEL.width, MARGIN, BAR.height, colour),
    text(MARGIN + column * PANEL.width + 19, MARGIN + 11, label),
  ])
  let top = MARGIN + LEGEND_HEIGHT
  for (let first = 0; first < contests.length; first += COLUMNS) {
    const row = contests.slice(first, first + COLUMNS)
    shapes.push(...row.flatMap((contest, column) => drawPanel(contest, MARGIN + column * PANEL.width, top)))
    const mostBars = Math.max(...row.map(({ outcomes }) => Object.keys(outcomes).length))
    top += PANEL.headHeight + mostBars * BAR.pitch + PANEL.gap
  }
  const width = 2 * MARGIN + COLUMNS * PANEL.width
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${top}" viewBox="0 0 ${width} ${top}" role="img">`,
    '<title>Millrace beside other Kafka producers</title>',
    `<rect width="${width}" height="${top}" fill="#fff"/>`,
    '<g font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1c2128">',
    ...shapes,
    '</g>\n</svg>\n',
  ].join('\n')
}
