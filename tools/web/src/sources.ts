import { Blocks } from "./blocks.js";

/** A URL (in node also a path), bytes, a File or a Response. */
export type Source = string | URL | ArrayBufferLike | ArrayBufferView | Blob | Response;

interface NodeFiles {
  createReadStream(path: string | URL, options: object): AsyncIterable<Uint8Array>;
}

// No import, so that bundlers have nothing to resolve.
const node = (globalThis as { process?: { getBuiltinModule?(name: string): unknown } }).process;
const files = node?.getBuiltinModule?.("node:fs") as NodeFiles | undefined;

export const isNode = files !== undefined;

export const isPlace = (source: unknown): source is string | URL =>
  typeof source === "string" || source instanceof URL;

export const isFile = (place: string | URL) => isNode && !/^(https?|blob|data):/i.test(`${place}`);

async function* chunksOf(source: Response | Blob) {
  if (source instanceof Response && !source.ok) {
    throw new Error(`the server answered ${source.status} ${source.statusText}`.trim());
  }
  const reader = (source instanceof Blob ? source.stream() : source.body)?.getReader();
  for (let next = await reader?.read(); next && !next.done; next = await reader?.read()) {
    yield next.value;
  }
}

export async function read(source: Source): Promise<Blocks> {
  if (ArrayBuffer.isView(source)) {
    return Blocks.over(new Uint8Array(source.buffer, source.byteOffset, source.byteLength));
  }
  if (isPlace(source)) {
    try {
      if (!files || !isFile(source)) return await read(await fetch(source));
      const path = /^file:/i.test(`${source}`) ? new URL(source) : source;
      return await Blocks.gather(files.createReadStream(path, { highWaterMark: 1 << 18 }));
    } catch (cause) {
      throw new Error(`cannot open ${source}: ${(cause as Error).message}`, { cause });
    }
  }
  if (source instanceof Response || source instanceof Blob) return Blocks.gather(chunksOf(source));
  if (typeof source?.byteLength === "number") return Blocks.over(new Uint8Array(source));
  throw new TypeError("a model or its data must be a URL, a path, bytes, a File or a Response");
}

export async function readWhole(source: Source): Promise<Uint8Array<ArrayBuffer>> {
  const file = await read(source);
  const bytes = new Uint8Array(file.length);
  file.read(0, bytes);
  return bytes;
}

/** The place of a model's external data, if `location` stays within the model's folder. */
export function beside(model: string | URL, location: string): string | URL | undefined {
  const parts = location.split(/[/\\]/);
  if (parts.some((part) => part === "" || part === "..")) return undefined;
  if (/^(blob|data):/i.test(`${model}`)) return undefined;
  if (isFile(model) && !/^file:/i.test(`${model}`)) {
    return `${model}`.replace(/[^/\\]*$/, () => `./${location}`);
  }
  const base = new URL(model, globalThis.document?.baseURI ?? globalThis.location?.href);
  return new URL(parts.map(encodeURIComponent).join("/"), base);
}
