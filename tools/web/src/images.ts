// Tensors to and from pictures.

import { readWhole } from "./sources.js";

export type ImageSource = ImageBitmapSource | string;

type Format = "RGB" | "RGBA" | "BGR" | "RBG";

export interface ImageOptions {
  resizedWidth?: number;
  resizedHeight?: number;
  /** The order of the tensor's channels; toImageData calls it `format`. */
  tensorFormat?: Format;
  format?: Format;
  tensorLayout?: "NCHW" | "NHWC";
  dataType?: "float32" | "uint8";
  /** One number, or one for each of red, green, blue and alpha. */
  norm?: { mean?: number | number[]; bias?: number | number[] };
}

/** Visits each element's index in the tensor and in the RGBA bytes, with its mean and bias. */
function forEachElement(
  pixels: number,
  format: Format,
  { norm, tensorLayout, dataType }: ImageOptions,
  visit: (element: number, byte: number, mean: number, bias: number) => void,
): void {
  const [pixelStride, channelStride] = tensorLayout === "NHWC" ? [format.length, 1] : [1, pixels];
  for (let channel = 0; channel < format.length; channel++) {
    const colour = "RGBA".indexOf(format[channel]);
    const pick = (given?: number | number[]) => (Array.isArray(given) ? given[colour] : given);
    const mean = pick(norm?.mean) ?? (dataType === "uint8" ? 1 : 255);
    const bias = pick(norm?.bias) ?? 0;
    for (let pixel = 0; pixel < pixels; pixel++) {
      visit(pixel * pixelStride + channel * channelStride, 4 * pixel + colour, mean, bias);
    }
  }
}

async function pixelsOf(image: ImageSource, options: ImageOptions): Promise<ImageData> {
  const isRaw = typeof image === "object" && "data" in image;
  if (isRaw && !options.resizedWidth && !options.resizedHeight) return image;
  const bitmap = await createImageBitmap(
    typeof image === "string" ? new Blob([await readWhole(image)]) : image,
  );
  const { resizedWidth: width = bitmap.width, resizedHeight: height = bitmap.height } = options;
  const context = new OffscreenCanvas(width, height).getContext("2d");
  if (!context) throw new Error("cannot make a canvas");
  context.drawImage(bitmap, 0, 0, width, height);
  bitmap.close();
  return context.getImageData(0, 0, width, height);
}

/** @internal */
export async function fromImage(
  image: ImageSource,
  options: ImageOptions,
): Promise<[Float32Array | Uint8Array, number[]]> {
  const { data, width, height } = await pixelsOf(image, options);
  const format = options.tensorFormat ?? "RGB";
  const length = format.length * width * height;
  const elements = options.dataType === "uint8" ? new Uint8Array(length) : new Float32Array(length);
  forEachElement(width * height, format, options, (element, byte, mean, bias) => {
    elements[element] = (data[byte] + bias) / mean;
  });
  const isLast = options.tensorLayout === "NHWC";
  return [elements, isLast ? [1, height, width, format.length] : [1, format.length, height, width]];
}

/** @internal */
export function toImageData(
  elements: ArrayLike<number>,
  dims: readonly number[],
  options: ImageOptions,
): ImageData {
  const [height, width] = dims.slice(options.tensorLayout === "NHWC" ? -3 : -2);
  const format = options.format ?? (elements.length === 4 * width * height ? "RGBA" : "RGB");
  if (elements.length !== format.length * width * height) {
    throw new RangeError(`a tensor of shape [${dims}] is not an ${format} image`);
  }
  const data = new Uint8ClampedArray(4 * width * height).fill(255);
  const dataType = elements instanceof Uint8Array ? "uint8" : "float32";
  forEachElement(width * height, format, { ...options, dataType }, (element, byte, mean, bias) => {
    data[byte] = elements[element] * mean - bias;
  });
  return new ImageData(data, width, height);
}
