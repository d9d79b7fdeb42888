import init, { Gpu } from "./anyops_web.js";
import { byId, showActivity, showProblem, showReplay } from "./notices.js";
import { decode, propose, shapes } from "./scene.js";

const CROP_SIDE = 28;
const CROPS_SHOWN = 32;
/** A case is held several times over in wasm's 4 GiB, and there safetensors cannot count the bits of 512 MiB. */
const FILE_MIB = 256;

let gpu;
let scene;
/** The scene on `gpu`. */
let picture;
let isRedrawQueued = false;
let isStopped = false;
/** The job that is running, then those that wait. */
const jobs = [];

/** Runs one job at a time, says which, and shows its failure. */
async function enqueue(activity, run) {
  if (isStopped) return;
  const isIdle = jobs.push({ activity, run }) === 1;
  showJobs();
  while (isIdle && jobs.length) {
    await jobs[0].run().catch((error) => showProblem(error.message));
    jobs.shift();
    showJobs();
  }
}

function showJobs() {
  showActivity(jobs.length ? `${jobs[0].activity}…${jobs.length > 1 ? ` (${jobs.length - 1} waiting)` : ""}` : "");
}

/** Ends the page's work for good. */
function stop(reason) {
  isStopped = byId("controls").disabled = true;
  jobs.length = 0;
  showJobs();
  showProblem(reason);
  byId("dismiss").hidden = true;
  byId("adapter").textContent = "Not running";
}

/** Opens the device, unless it is open and has not been lost. */
async function openGpu() {
  if (gpu && !gpu.isLost) return;
  if (!isSecureContext) throw new Error("Browsers offer WebGPU only to pages from https or localhost.");
  if (!navigator.gpu) throw new Error("This browser has no WebGPU.");
  // The library's own request. wgpu passes on only the description, which browsers leave empty.
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("This browser has WebGPU, but offers no adapter for it. It may be switched off.");
  gpu = await Gpu.open(new URLSearchParams(location.search).has("plain"));
  picture = undefined;
  const { description, vendor, architecture } = adapter.info;
  const name = description || `${vendor} ${architecture}`.trim();
  byId("adapter").textContent = `Running on ${name ? `${name} (webgpu)` : gpu.adapter}`;
}

async function start() {
  await init().catch(() => Promise.reject(new Error("The library could not be downloaded. Reload to try again.")));
  showActivity("Opening WebGPU…");
  await openGpu();
  setScene(shapes());
  byId("controls").disabled = false;
}

function paint(canvas, image) {
  Object.assign(canvas, { width: image.width, height: image.height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** Shows the scene with boxes over it. */
function showBoxes(id, boxes) {
  const overlay = paint(byId(id), scene.image).nextElementSibling;
  overlay.setAttribute("viewBox", `0 0 ${scene.image.width} ${scene.image.height}`);
  const outlines = Array.from({ length: boxes.length / 4 }, (_, index) => {
    const [x1, y1, x2, y2] = boxes.subarray(4 * index, 4 * index + 4);
    return `M${x1} ${y1}H${x2}V${y2}H${x1}Z`;
  });
  for (const path of overlay.children) path.setAttribute("d", outlines.join(""));
}

async function redraw() {
  isRedrawQueued = false;
  await openGpu();
  picture ??= gpu.upload(scene.image.data, scene.image.width, scene.boxes, scene.scores);
  const threshold = byId("threshold").valueAsNumber;
  const found = await picture.detect(threshold, CROP_SIDE);
  const { boxes, crops } = found;
  found.free();

  const [kept, cropBytes] = [boxes.length / 4, 4 * CROP_SIDE ** 2];
  const crop = (_, index) => {
    const pixels = new Uint8ClampedArray(crops.subarray(index * cropBytes, (index + 1) * cropBytes));
    return paint(document.createElement("canvas"), new ImageData(pixels, CROP_SIDE));
  };
  showBoxes("kept", boxes);
  byId("crops").replaceChildren(...Array.from({ length: Math.min(kept, CROPS_SHOWN) }, crop));
  byId("summary").textContent = scene.scores.length
    ? `Kept ${kept} of ${scene.scores.length} at a threshold of ${threshold.toFixed(2)}`
    : "Kept 0 of 0: the picture is too thin for a box";
}

function queueRedraw() {
  // A dragged slider outruns the device, so only its latest value is drawn.
  if (isRedrawQueued) return;
  isRedrawQueued = true;
  enqueue("Running NMS and ROIAlign", redraw);
}

function setScene(image) {
  scene = { image, ...propose(image) };
  picture?.free();
  picture = undefined;
  byId("pair").classList.toggle("wide", image.width > 2.5 * image.height);
  showBoxes("proposals", scene.boxes);
  showBoxes("kept", []);
}

function checkSize({ size }) {
  if (size > FILE_MIB * 2 ** 20) {
    throw new Error(`it has ${Math.ceil(size / 2 ** 20)} MiB, and this page takes files of up to ${FILE_MIB} MiB`);
  }
}

function queuePicture(file) {
  enqueue(`Reading ${file.name}`, async () => {
    try {
      checkSize(file);
      setScene(await decode(file).catch(() => Promise.reject(new Error("it is damaged, or of an unknown format"))));
    } catch (error) {
      throw new Error(`cannot read ${file.name} as a picture: ${error.message}`);
    }
    await redraw();
  });
}

function queueCase(file, isFolder = false) {
  const [reference, channelsLast] = [byId("reference").checked, byId("channels-last").checked];
  enqueue(`Replaying ${file.name}`, async () => {
    try {
      if (isFolder) throw new Error("it is a folder: drop the files that are in it");
      checkSize(file);
      const bytes = await file.arrayBuffer().catch(() => Promise.reject(new Error("the browser cannot read it")));
      await openGpu();
      // The reference keeps this thread busy, so the footer is drawn first. A hidden tab has no frames.
      if (reference && !document.hidden) await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
      const replayed = await gpu.replay(new Uint8Array(bytes), reference, channelsLast);
      showReplay(file.name, replayed);
      replayed.free();
    } catch (error) {
      showReplay(file.name, { verdict: "REFUSED", op: "-", details: [error.message] });
    }
  });
}

function acceptFiles(id, queue) {
  byId(id).addEventListener("change", ({ target }) => {
    for (const file of target.files) queue(file);
    // So that the same file can be chosen again.
    target.value = "";
  });
}

acceptFiles("picture-file", queuePicture);
acceptFiles("case-files", queueCase);
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  for (const item of event.dataTransfer.items) {
    const [file, isFolder] = [item.getAsFile(), item.webkitGetAsEntry()?.isDirectory];
    if (file?.type.startsWith("image/") && !isFolder) queuePicture(file);
    else if (file) queueCase(file, isFolder);
  }
});
byId("threshold").addEventListener("input", queueRedraw);
// After a trap, the promise of the call that was running never settles.
addEventListener("error", ({ error }) => {
  if (error instanceof WebAssembly.RuntimeError) stop("The library has stopped, perhaps out of memory. Reload the page.");
});

enqueue("Downloading anyops", () => start().catch((error) => stop(error.message)));
queueRedraw();
