// The little of ONNX's protobuf encoding that is read outside WebAssembly.

import { Blocks, type Range } from "./blocks.js";

const MODEL = { graph: 7 };
const GRAPH = { node: 1, initializer: 5 };
const NODE = { opType: 4, attribute: 5, domain: 7 };
const ATTRIBUTE = { graph: 6 };
const TENSOR = { rawData: 9, externalData: 13, dataLocation: 14 };
const ENTRY = { key: 1, value: 2 };

const [VARINT, FIXED64, DELIMITED, FIXED32] = [0, 1, 2, 5];
const EXTERNAL = 1;
const LEAST_BYTES_TO_LEAVE_OUT = 16384;

/** The location of external data that stands for the model's own file. */
export const OWN_FILE = "(the model)";

/** Visits the contents of each field that has this number and a length, and says where it starts. */
function forEach(
  file: Blocks,
  message: Range,
  field: number,
  visit: (contents: Range, start: number) => void,
): void {
  let at = message.start;
  const varint = () => {
    let value = 0;
    for (let scale = 1; at < message.end && scale < 2 ** 70; scale *= 128) {
      const byte = file.at(at++);
      value += (byte & 127) * scale;
      if (byte < 128) return value;
    }
    throw new SyntaxError("the model cannot be parsed");
  };
  while (at < message.end) {
    const first = at;
    const tag = varint();
    const type = tag % 8;
    const number = type === VARINT || type === DELIMITED ? varint() : 0;
    const start = at;
    at += type === DELIMITED ? number : type === FIXED64 ? 8 : type === FIXED32 ? 4 : 0;
    if (at > message.end || (type > DELIMITED && type !== FIXED32)) {
      throw new SyntaxError("the model cannot be parsed");
    }
    if (tag === field * 8 + DELIMITED) visit({ start, end: at }, first);
  }
}

function all(file: Blocks, message: Range, field: number): Range[] {
  const found: Range[] = [];
  forEach(file, message, field, (contents) => found.push(contents));
  return found;
}

const whole = (file: Blocks): Range => ({ start: 0, end: file.length });
const decoder = new TextDecoder();
const encoder = new TextEncoder();

function text(file: Blocks, message: Range, field: number): string {
  const { start = 0, end = 0 } = all(file, message, field).pop() ?? {};
  const bytes = new Uint8Array(end - start);
  file.read(start, bytes);
  return decoder.decode(bytes);
}

function encode(field: number, parts: Uint8Array[]): Uint8Array[] {
  const header = [field * 8 + DELIMITED];
  let length = parts.reduce((sum, part) => sum + part.length, 0);
  for (; length >= 128; length = Math.floor(length / 128)) header.push(128 + (length % 128));
  return [Uint8Array.of(...header, length), ...parts];
}

/** `message` in parts, with each field of this number replaced, unless `change` returns nothing. */
function rewrite(
  file: Blocks,
  message: Range,
  field: number,
  change: (contents: Range) => Uint8Array[] | undefined,
): Uint8Array[] {
  const parts: Uint8Array[][] = [];
  let start = message.start;
  forEach(file, message, field, (contents, end) => {
    const changed = change(contents);
    if (!changed) return;
    parts.push(file.parts({ start, end }), changed);
    start = contents.end;
  });
  return [...parts, file.parts({ start, end: message.end })].flat();
}

/**
 * @internal
 * The model in parts, with its large initializers as external data in OWN_FILE, and the locations
 * of its real external data. WebAssembly's memory never shrinks, so a copy of the whole file beside
 * the packed weights would double it for good.
 */
export function withoutWeights(file: Blocks): { parts: Uint8Array[]; locations: Set<string> } {
  const locations = new Set<string>();
  const entry = (key: string, value: string | number) =>
    encode(TENSOR.externalData, [
      ...encode(ENTRY.key, [encoder.encode(key)]),
      ...encode(ENTRY.value, [encoder.encode(`${value}`)]),
    ]);
  const lighten = (tensor: Range) => {
    const entries = all(file, tensor, TENSOR.externalData);
    for (const each of entries) {
      if (text(file, each, ENTRY.key) === "location") locations.add(text(file, each, ENTRY.value));
    }
    const { start = 0, end = 0 } = all(file, tensor, TENSOR.rawData).pop() ?? {};
    if (entries.length > 0 || end - start < LEAST_BYTES_TO_LEAVE_OUT) return undefined;
    return encode(GRAPH.initializer, [
      ...rewrite(file, tensor, TENSOR.rawData, () => []),
      Uint8Array.of(TENSOR.dataLocation * 8 + VARINT, EXTERNAL),
      ...entry("location", OWN_FILE),
      ...entry("offset", start),
      ...entry("length", end - start),
    ]);
  };
  try {
    const parts = rewrite(file, whole(file), MODEL.graph, (graph) =>
      encode(MODEL.graph, rewrite(file, graph, GRAPH.initializer, lighten)),
    );
    return { parts, locations };
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
  }
  // The loader will say what is wrong with it.
  return { parts: file.parts(whole(file)), locations: new Set() };
}

/** How often each operator stands in a model's graph and its bodies, whether we have it or not. */
export function countOperators(model: Uint8Array): Map<string, number> {
  const file = Blocks.over(model);
  const counts = new Map<string, number>();
  const graphs = all(file, whole(file), MODEL.graph);
  for (const graph of graphs) {
    for (const node of all(file, graph, GRAPH.node)) {
      const domain = text(file, node, NODE.domain).replace(/^ai\.onnx$/, "");
      const name = (domain && `${domain}:`) + text(file, node, NODE.opType);
      counts.set(name, (counts.get(name) ?? 0) + 1);
      for (const attribute of all(file, node, NODE.attribute)) {
        graphs.push(...all(file, attribute, ATTRIBUTE.graph));
      }
    }
  }
  return counts;
}
