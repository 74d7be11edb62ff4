// An image with its layers: the heat map, masks, boxes and true objects.

const BROWSER_FORMATS = /\.(jpe?g|jfif|png|webp|gif|bmp|avif)$/i;

function originalOf({ path }) {
  const encoded = (parts) => parts.map(encodeURIComponent).join("/");
  return path.startsWith("/") ? `file://${encoded(path.split("/"))}` : encoded([".", ...cases.folder, ...path.split("/")]);
}

function placeOf(image, [x0, y0, x1, y1]) {
  const across = 100 / image.width, down = 100 / image.height;
  return `left:${x0 * across}%;top:${y0 * down}%;width:${(x1 - x0) * across}%;height:${(y1 - y0) * down}%;`;
}

// The page's own copy shows at once. The original takes its place if it is wanted, can be reached, and has the right size.
function photo(image, large) {
  const [copy, readsAlike] = DATA.pictures[image.digest] ?? ["", true];
  const absent = () => el("span", { class: "absent" }, "No copy in this page");
  const shown = copy ? el("img", { src: copy, alt: image.path, draggable: "false" }) : absent();
  if ((large || !copy) && readsAlike && cases.folder && BROWSER_FORMATS.test(image.path)) {
    const onload = () => original.naturalWidth === image.width && original.naturalHeight === image.height && shown.replaceWith(original);
    const original = el("img", { onload, src: originalOf(image), alt: image.path, draggable: "false", class: "original" });
  }
  return shown;
}

// The browser smooths the small grid as it stretches it. Evidence glows, and the rest goes a little dim.
function heatLayer(digits) {
  const side = Math.sqrt(digits.length), pixels = new ImageData(side, side);
  [...digits].forEach((digit, i) => {
    const level = parseInt(digit, 16) / 15, warmth = Math.min(1, 2.2 * level);
    pixels.data.set([255 * warmth, 200 * level ** 2, 30 * (1 - warmth), 45 + 70 * level], 4 * i);
  });
  const canvas = el("canvas", { class: "heat", width: side, height: side });
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}

// A mask is a grid over its box, given as its width and its runs, background first. Its area and its edge are two paths.
function maskLayer([width, text], kind, style) {
  const runs = text.split(" ").map(Number), cells = new Uint8Array(runs.reduce((sum, run) => sum + run));
  runs.reduce((start, run, i) => (cells.fill(i % 2, start, start + run), start + run), 0);
  if (runs.length === 2 && !runs[0]) return null; // it says no more than the box
  const height = cells.length / width, at = (x, y) => (x >= 0 && x < width && cells[y * width + x]) || 0;
  let area = "", edge = "";
  for (let y = 0; y <= height; y++) {
    for (let x = 0, start = 0; x <= width; x++) {
      if (at(x, y) !== at(x, y - 1)) edge += `M${x} ${y}h1`;
      if (at(x, y) === at(x - 1, y)) continue;
      edge += `M${x} ${y}v1`;
      if (at(x, y)) start = x;
      else area += `M${start} ${y}H${x}v1H${start}z`;
    }
  }
  const paths = [el("path", { d: area, stroke: "none" }), el("path", { d: edge, fill: "none" })];
  return el("span", { class: `mask ${kind}`, style }, el("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" }, paths));
}

// Where nothing was found, the heat map is that of the class that scores highest.
const isGuess = (image) => !image.objects.some((each) => each.believed);

function picture(image, large = false) {
  const objects = objectsOf(image), style = (each) => cases.colour(image.row, each.label) + placeOf(image, each.box);
  const box = (each, i) => el("span", { class: `box ${each.action ?? (each.believed ? "" : "weak")}`, style: style(each), "data-object": i },
    el("span", {}, each.label, each.score !== undefined && ` ${scoreText(each.score)}`));
  return el("span", { class: "shot", style: `--ratio:${image.width / image.height}` },
    photo(image, large),
    image.heat && (large || !isGuess(image)) && heatLayer(image.heat),
    objects.map((each) => each.believed && each.mask && each.action !== "rejected" && maskLayer(each.mask, "", style(each))),
    large && image.trueMask && maskLayer(image.trueMask, "truth"),
    large && image.truth.map(([label, ...corners]) => el("span", { class: "box truth", style: placeOf(image, corners), title: label })),
    objects.map(box));
}
