// What check_browsers.py does in the example page. This is also the script of its worker.

const bytesOf = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
const all = (selector) => [...document.querySelectorAll(selector)];
const rows = (id) => all(`#${id} tr`).map((row) => [...row.cells].map((cell) => cell.textContent));

/** What the page shows once it has finished what `action` starts. */
async function after(action) {
  const status = document.getElementById("status");
  status.className = "";
  action();
  while (!/done|failed/.test(status.className)) await new Promise((done) => setTimeout(done, 20));
  return {
    status: status.textContent,
    inputs: rows("inputs"),
    outputs: rows("outputs"),
    nodes: rows("nodes"),
    operators: all("#operators li").map((item) => item.textContent),
    images: document.images.length,
  };
}

export function drop(name, text) {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([bytesOf(text)], name));
  const event = new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true });
  return after(() => document.getElementById("target").dispatchEvent(event));
}

export function pressRun(...texts) {
  for (const [i, text] of texts.entries()) all("#inputs input")[i].value = text;
  return after(() => document.getElementById("run").click());
}

export async function inPage({ model, a, wasm }) {
  const ort = await import("./onnxrun.mjs");
  Object.assign(ort.env.wasm, wasm);
  const session = await ort.InferenceSession.create(new File([bytesOf(model)], "model.onnx"));
  const feeds = { [session.inputNames[0]]: new ort.Tensor("uint8", a, [64, 256]) };
  // Workers start during the first runs, and take their share of the later ones.
  for (let i = 0; i < 20; i++) {
    await session.run(feeds);
    await new Promise((done) => setTimeout(done, 2));
  }
  const product = [...Object.values(await session.run(feeds))[0].data];
  const relaxed = await (await fetch(new URL("onnxrun.relaxed.wasm", import.meta.url))).bytes();
  return { ...(await ort.runtimeInfo()), product, hasRelaxedSimd: WebAssembly.validate(relaxed) };
}

export function inWorker(job) {
  const worker = new Worker(import.meta.url, { type: "module" });
  worker.postMessage(job);
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => resolve(data);
    worker.onerror = reject;
  });
}

if (!globalThis.document)
  self.onmessage = ({ data }) => inPage(data).then(postMessage, reportError);

export async function threadsOnCores(value) {
  Object.defineProperty(navigator, "hardwareConcurrency", { value });
  return (await (await import("./onnxrun.mjs")).runtimeInfo()).threads;
}

export async function throughTensor(pixels) {
  const { Tensor } = await import("./onnxrun.mjs");
  const first = await Tensor.fromImage(new ImageData(Uint8ClampedArray.from(pixels), 2));
  const image = Object.assign(new Image(), { src: first.toDataURL() });
  await image.decode();
  const tensor = await Tensor.fromImage(image);
  return { dims: tensor.dims, data: [...tensor.data], pixels: [...tensor.toImageData().data] };
}
