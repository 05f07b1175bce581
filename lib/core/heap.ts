/** What a heap writes on its items, so that it can move or remove one without a search. */
export interface HeapItem {
  /** -1 outside the heap. */
  heapIndex: number
}

/** A binary min-heap. An item is in one heap at most. */
export class Heap<Item extends HeapItem> {
  readonly #items: Item[] = []
  readonly #precedes: (one: Item, other: Item) => boolean

  constructor(precedes: (one: Item, other: Item) => boolean) {
    this.#precedes = precedes
  }

  get first(): Item | undefined {
    return this.#items[0]
  }

  /** Adds the item, or moves it to where it belongs now. */
  place(item: Item): void {
    this.#sift(item, item.heapIndex === -1 ? this.#items.push(item) - 1 : item.heapIndex)
  }

  delete(item: Item): void {
    const index = item.heapIndex
    if (index === -1) return
    item.heapIndex = -1
    const last = this.#items.pop() as Item
    if (last !== item) this.#sift(last, index)
  }

  #sift(item: Item, index: number): void {
    const items = this.#items
    for (;;) {
      let next = (index - 1) >> 1
      if (index === 0 || !this.#precedes(item, items[next])) {
        next = index * 2 + 1
        if (next + 1 < items.length && this.#precedes(items[next + 1], items[next])) next++
        if (next >= items.length || !this.#precedes(items[next], item)) break
      }
      items[index] = items[next]
      items[index].heapIndex = index
      items[next] = item
      index = next
    }
    items[index] = item
    item.heapIndex = index
  }
}
