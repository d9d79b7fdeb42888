// A generated picture, and a stand-in for a proposal network.

const PIXELS = 512 * 512;
const LONGEST_SIDE = 2048;
const PROPOSALS = 400;

/** Coloured shapes on a dark ground. */
export function shapes() {
  const pen = new OffscreenCanvas(512, 320).getContext("2d");
  pen.fillStyle = "#1c2230";
  pen.fillRect(0, 0, 512, 320);
  const places = [[85, 80, 40], [235, 95, 48], [405, 75, 34], [130, 225, 36], [290, 235, 30], [420, 215, 46]];
  places.forEach(([x, y, radius], index) => {
    pen.fillStyle = `oklch(78% 0.15 ${60 * index + 20})`;
    pen.beginPath();
    const corners = [40, 5, 4, 6, 40, 8][index];
    for (let corner = 0; corner < corners; corner++) {
      const angle = (2 * Math.PI * corner) / corners + 0.7;
      pen.lineTo(x + radius * Math.cos(angle), y + radius * Math.sin(angle));
    }
    pen.fill();
  });
  return pen.getImageData(0, 0, 512, 320);
}

/** The pixels of an image file, scaled to a size that suits the proposals. */
export async function decode(file) {
  const bitmap = await createImageBitmap(file);
  const longest = Math.max(bitmap.width, bitmap.height);
  const scale = Math.min(Math.sqrt(PIXELS / (bitmap.width * bitmap.height)), LONGEST_SIDE / longest);
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.max(1, Math.round(side * scale)));
  const pen = new OffscreenCanvas(width, height).getContext("2d");
  pen.drawImage(bitmap, 0, 0, width, height);
  return pen.getImageData(0, 0, width, height);
}

/** The squares whose colour is farthest from that of their surroundings. Every other one is a poor fit. */
export function propose(image) {
  const means = [0, 1, 2].map((channel) => squareMeans(image, channel));
  const unit = Math.ceil(Math.min(image.width, image.height) / 40);
  const squares = [];
  for (const side of [6 * unit, 8 * unit, 10 * unit, 12 * unit]) {
    const [margin, step] = [Math.ceil(side / 4), Math.ceil(side / 8)];
    for (let y = margin; y + side + margin <= image.height; y += step) {
      for (let x = margin; x + side + margin <= image.width; x += step) {
        const contrasts = means.map((mean) => mean(x, y, side) - mean(x - margin, y - margin, side + 2 * margin));
        squares.push({ box: [x, y, x + side, y + side], score: Math.hypot(...contrasts) });
      }
    }
  }
  squares.sort((a, b) => b.score - a.score);
  const best = squares.slice(0, PROPOSALS).map((square, rank) => (rank % 2 ? loosen(square, rank) : square));
  return {
    boxes: Float32Array.from(best.flatMap(({ box }) => box)),
    scores: Float32Array.from(best, ({ score }) => score),
  };
}

/** A box of another size and place about the same spot. With these, overlaps take every value, as a network's do. */
function loosen({ box: [x1, y1, x2, y2], score }, rank) {
  const [width, height, across, down] = [2, 3, 5, 7].map((prime) => (rank * Math.sqrt(prime)) % 1);
  const span = (from, to, size, place) => {
    const length = (to - from) * (0.3 + 0.7 * size);
    const start = (from + to) / 2 - length * place;
    return [start, start + length];
  };
  const [[left, right], [top, bottom]] = [span(x1, x2, width, across), span(y1, y2, height, down)];
  return { box: [left, top, right, bottom], score: score / 2 };
}

/** A function that gives one channel's mean over any square, from a table of running sums. */
function squareMeans({ data, width, height }, channel) {
  const sums = Array.from({ length: height + 1 }, () => new Float64Array(width + 1));
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      sums[y + 1][x + 1] = data[4 * (y * width + x) + channel] + sums[y][x + 1] + sums[y + 1][x] - sums[y][x];
    }
  }
  return (x, y, side) => (sums[y + side][x + side] - sums[y][x + side] - sums[y + side][x] + sums[y][x]) / side ** 2;
}
