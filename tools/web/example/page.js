// A model's names reach the page only through append() and textContent, so they stay text.

import * as ort from "../onnxrun.mjs";

const MILLISECONDS_TO_RUN = 500;
const NODES_SHOWN = 10;
const ELEMENTS_SHOWN = 4;

/** The model, and the other files that came with it. @type {[File, File[]]} */
let files;
/** Each action waits for the one before it. */
let busy = Promise.resolve();

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} tag @param {(string | Node)[]} children */
function make(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** @param {string} id @param {(string | Node)[][]} rows */
function fill(id, rows) {
  const cells = rows.map((row) => row.map((cell) => make("td", cell)));
  element(id).replaceChildren(...cells.map((row) => make("tr", ...row)));
}

/** @param {string} ariaLabel @param {string} value */
const field = (ariaLabel, value, placeholder = "") =>
  Object.assign(document.createElement("input"), { ariaLabel, value, placeholder });

/** @param {number} milliseconds */
const duration = (milliseconds) =>
  milliseconds < 1
    ? `${Number((1000 * milliseconds).toPrecision(3))} µs`
    : `${Number(milliseconds.toPrecision(3))} ms`;

/** Shows `meanwhile`, and then what `action` returns or throws.
 * @param {string} meanwhile @param {() => Promise<string>} action */
function perform(meanwhile, action) {
  const status = element("status");
  busy = busy.then(async () => {
    Object.assign(status, { textContent: meanwhile, className: "busy" });
    await new Promise((painted) => setTimeout(painted, 20));
    try {
      Object.assign(status, { textContent: await action(), className: "done" });
    } catch (error) {
      const { message } = /** @type {Error} */ (error);
      Object.assign(status, { textContent: message, className: "failed" });
    }
  });
}

/** @template T
 * @param {boolean} enableProfiling @param {(session: ort.InferenceSession) => Promise<T>} use */
async function withSession(enableProfiling, use) {
  const [model, externalData] = files;
  const session = await ort.InferenceSession.create(model, { externalData, enableProfiling });
  return use(session).finally(() => session.release());
}

/** @param {File[]} dropped */
async function load(dropped) {
  for (const id of ["signature", "timing", "census"]) element(id).hidden = true;
  const model = dropped.find((each) => /\.onnx$/i.test(each.name)) ?? dropped[0];
  files = [model, dropped.filter((each) => each !== model)];
  showOperators(new Uint8Array(await model.arrayBuffer()));

  const start = performance.now();
  return withSession(false, async (session) => {
    const elapsed = performance.now() - start;
    fill(
      "inputs",
      session.inputMetadata.map(({ name, description, type = "", shape = [] }) => [
        name,
        description,
        field("Shape", shape.map((size) => (typeof size === "number" ? size : 1)).join(", ")),
        field("Value", "", /^float(32|64)$/.test(type) ? "random" : /int/.test(type) ? "1" : "0"),
      ]),
    );
    showOutputs(session, {});
    element("signature").hidden = false;
    return `${model.name} loaded in ${duration(elapsed)}.`;
  });
}

/** @param {Uint8Array} model */
function showOperators(model) {
  try {
    const counts = [...ort.countOperators(model)].sort((a, b) => b[1] - a[1]);
    element("operators").replaceChildren(...counts.map(([op, n]) => make("li", `${op} × ${n}`)));
    element("census").hidden = counts.length === 0;
  } catch {
    // Loading will say what is wrong with the file.
  }
}

/** @param {ort.InferenceSession} session @param {Record<string, ort.OnnxValue>} results */
function showOutputs(session, results) {
  /** @param {ort.OnnxValue | undefined} value */
  const summary = (value) => {
    if (!(value instanceof ort.Tensor)) return Array.isArray(value) ? `${value.length} items` : "";
    const first = [...value.data.slice(0, ELEMENTS_SHOWN)];
    const rounded = first.map((x) => (typeof x === "number" ? Number(x.toPrecision(4)) : x));
    return `[${value.dims}]  ${rounded.join(", ")}${value.size > ELEMENTS_SHOWN ? ", …" : ""}`;
  };
  fill(
    "outputs",
    session.outputMetadata.map(({ name, description }) => [
      name,
      description,
      summary(results[name]),
    ]),
  );
}

/** @param {ort.InferenceSession.ValueMetadata} input @param {number} row */
function generate({ name, type, description }, row) {
  if (!type) throw new Error(`input "${name}" is ${description}, and only tensors are generated`);
  const [shape, value] = element("inputs").children[row].querySelectorAll("input");
  const dims = shape.value
    .split(/[\s,]+/)
    .filter(Boolean)
    .map(Number);
  const tensor = ort.Tensor.zeros(type, dims);
  const { data } = tensor;
  const text = value.value || value.placeholder;
  const convert = type === "string" ? String : type.endsWith("int64") ? BigInt : Number;
  for (let i = 0; i < data.length; i++) data[i] = text === "random" ? Math.random() : convert(text);
  return [name, tensor];
}

/** @param {ort.InferenceSession} session @param {ort.InferenceSession.FeedsType} feeds */
async function repeat(session, feeds) {
  const start = performance.now();
  let runs = 0;
  for (; performance.now() < start + MILLISECONDS_TO_RUN; runs++) await session.run(feeds);
  return { runs, each: (performance.now() - start) / runs };
}

/** Timing each node slows a small model, so that is done apart. It also warms the engine up. */
async function run() {
  const feeds = await withSession(true, async (session) => {
    const generated = Object.fromEntries(session.inputMetadata.map(generate));
    showOutputs(session, await session.run(generated));
    session.profile();
    const { runs } = await repeat(session, generated);
    showNodes(session.profile(), runs);
    return generated;
  });
  const { runs, each } = await withSession(false, async (session) => {
    await session.run(feeds);
    return repeat(session, feeds);
  });
  const { threads, relaxedSimd } = await ort.runtimeInfo();
  const build = `${threads} thread${threads > 1 ? "s" : ""} with ${relaxedSimd ? "relaxed " : ""}SIMD`;
  return `A run of ${files[0].name} takes ${duration(each)}: the mean of ${runs}, on ${build}.`;
}

/** @param {ort.InferenceSession.NodeProfile[]} nodes @param {number} runs */
function showNodes(nodes, runs) {
  nodes.sort((a, b) => b.seconds - a.seconds);
  const total = nodes.reduce((sum, node) => sum + node.seconds, 0) || 1;
  fill(
    "nodes",
    nodes
      .slice(0, NODES_SHOWN)
      .map(({ name, op, shapes, seconds }) => [
        name,
        op,
        shapes,
        duration((1000 * seconds) / runs),
        `${((100 * seconds) / total).toFixed(1)}%`,
      ]),
  );
  element("timing").hidden = false;
}

/** @param {FileList | null | undefined} list */
function open(list) {
  const dropped = [...(list ?? [])];
  if (dropped.length > 0) perform("Loading…", () => load(dropped));
}

const chooser = /** @type {HTMLInputElement} */ (element("chooser"));
chooser.addEventListener("change", () => {
  open(chooser.files);
  chooser.value = "";
});
for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type === "drop") open(event.dataTransfer?.files);
  });
}
element("signature").addEventListener("submit", (event) => {
  event.preventDefault();
  perform("Running…", run);
});
