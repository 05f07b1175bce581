import { test, vi } from 'vitest'
import scenario from './scenario.cjs'

test('sends', () => scenario(vi.useFakeTimers), 60_000)
