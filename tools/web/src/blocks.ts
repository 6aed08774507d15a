/** A range of a file's bytes. */
export type Range = { start: number; end: number };

// Allocators give a block of this size straight back to the system. Node's is the C library's.
const BLOCK_BYTES = "process" in globalThis ? 32 << 20 : 2 << 20;

/** A file in blocks, so that it can leave JavaScript's memory as it enters WebAssembly's. */
export class Blocks {
  private discarded = 0;

  private constructor(
    private readonly blocks: Uint8Array[],
    private readonly blockBytes: number,
    readonly length: number,
  ) {}

  /** The caller's bytes, which stay as they are. */
  static over(bytes: Uint8Array): Blocks {
    return new Blocks([bytes], Number.MAX_SAFE_INTEGER, bytes.length);
  }

  static async gather(chunks: AsyncIterable<Uint8Array>): Promise<Blocks> {
    const blocks: Uint8Array[] = [];
    let length = 0;
    for await (let chunk of chunks) {
      while (chunk.length > 0) {
        const used = length % BLOCK_BYTES;
        if (used === 0) blocks.push(new Uint8Array(BLOCK_BYTES));
        const part = chunk.subarray(0, BLOCK_BYTES - used);
        blocks[blocks.length - 1].set(part, used);
        chunk = chunk.subarray(part.length);
        length += part.length;
      }
    }
    return new Blocks(blocks, BLOCK_BYTES, length);
  }

  at(offset: number): number {
    return this.blocks[Math.floor(offset / this.blockBytes)][offset % this.blockBytes];
  }

  parts({ start, end }: Range): Uint8Array[] {
    const parts = [];
    for (let at = start; at < end; at += parts[parts.length - 1].length) {
      const first = at % this.blockBytes;
      parts.push(this.blocks[Math.floor(at / this.blockBytes)].subarray(first, first + end - at));
    }
    return parts;
  }

  /** With `isLastRead`, nothing before the end of these bytes will be read again. */
  read(offset: number, target: Uint8Array, isLastRead = false): void {
    let at = offset;
    for (const part of this.parts({ start: offset, end: offset + target.length })) {
      target.set(part, at - offset);
      at += part.length;
      // Detaching frees a block now, whereas the collector would wait until the load has ended.
      while (isLastRead && (this.discarded + 1) * this.blockBytes <= at) {
        (this.blocks[this.discarded].buffer as ArrayBuffer).transfer?.(0);
        delete this.blocks[this.discarded++];
      }
    }
  }
}
