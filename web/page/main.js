import init, { Gpu } from "./anyops_web.js";
import { decode, propose, shapes } from "./scene.js";

const CROP_SIDE = 28;
const CROPS_SHOWN = 32;

const byId = (id) => document.getElementById(id);

let gpu;
let scene;
/** The scene on `gpu`. */
let picture;
let isRedrawQueued = false;
let queue = init();

/** Runs one job at a time, on a device that is opened again if it has been lost, and shows its failure. */
function enqueue(job) {
  const run = async () => {
    byId("problem").hidden = true;
    if (!gpu || gpu.isLost) {
      gpu = await Gpu.open(new URLSearchParams(location.search).has("plain"));
      picture = undefined;
      byId("adapter").textContent = `Running on ${gpu.adapter}`;
    }
    await job();
  };
  queue = queue.then(run).catch((error) => {
    isRedrawQueued = false;
    Object.assign(byId("problem"), { textContent: error.message, hidden: false });
  });
}

function paint(canvas, image, boxes = []) {
  Object.assign(canvas, { width: image.width, height: image.height });
  const pen = canvas.getContext("2d");
  pen.putImageData(image, 0, 0);
  pen.strokeStyle = "#ffe14d";
  for (let start = 0; start < boxes.length; start += 4) {
    const [x1, y1, x2, y2] = boxes.subarray(start, start + 4);
    pen.strokeRect(x1 + 0.5, y1 + 0.5, x2 - x1, y2 - y1);
  }
  return canvas;
}

async function redraw() {
  isRedrawQueued = false;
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
  paint(byId("kept"), scene.image, boxes);
  byId("crops").replaceChildren(...Array.from({ length: Math.min(kept, CROPS_SHOWN) }, crop));
  byId("summary").textContent = `Kept ${kept} of ${scene.scores.length} at a threshold of ${threshold.toFixed(2)}`;
}

function setScene(image) {
  scene = { image, ...propose(image) };
  picture?.free();
  picture = undefined;
  paint(byId("proposals"), image, scene.boxes);
}

async function showPicture(file) {
  setScene(await decode(file).catch(() => Promise.reject(new Error(`cannot read ${file.name} as a picture`))));
  await redraw();
}

async function replay(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const replayed = await gpu.replay(bytes, byId("reference").checked, byId("channels-last").checked);
  const row = byId("replays").insertRow();
  row.classList.toggle("failed", !["matched", "ran"].includes(replayed.verdict));
  for (const text of [replayed.verdict, replayed.op, file.name, replayed.details.join("\n")]) {
    row.insertCell().textContent = text;
  }
  replayed.free();
}

function acceptFiles(id, open) {
  byId(id).addEventListener("change", ({ target }) => {
    for (const file of target.files) enqueue(() => open(file));
    // So that the same file can be chosen again.
    target.value = "";
  });
}

acceptFiles("picture-file", showPicture);
acceptFiles("case-files", replay);
document.addEventListener("dragover", (event) => event.preventDefault());
document.addEventListener("drop", (event) => {
  event.preventDefault();
  for (const file of event.dataTransfer.files) enqueue(() => (file.type.startsWith("image/") ? showPicture : replay)(file));
});
byId("threshold").addEventListener("input", () => {
  // A dragged slider outruns the device, so only its latest value is drawn.
  if (!isRedrawQueued) enqueue(redraw);
  isRedrawQueued = true;
});

setScene(shapes());
enqueue(redraw);
