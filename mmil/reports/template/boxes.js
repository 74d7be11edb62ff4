// Accepting, rejecting and drawing boxes. A redrawn box remembers the model's box that it replaces, as `from`.

let drawing = null; // the object whose box is being drawn

const boxGroup = (image) => groupOf({ digest: image.digest, image: image.path, box: true });
const isSame = (one, label, box) => one.label === label && `${one.box}` === `${box}`;

// The model's objects, each with what the user did to it, and then the user's own.
function objectsOf(image) {
  const rows = corrections.get(boxGroup(image));
  const kept = image.objects.filter((found) => !rows.some((row) => row.from && isSame(found, ...row.from)));
  const judged = kept.map((found) => ({ ...found, action: rows.find((row) => isSame(row, found.label, found.box))?.action }));
  return [...judged, ...rows.filter((row) => !kept.some((found) => isSame(row, found.label, found.box)))];
}

// Replace what was done to `old` by `next`, or by nothing. A box that is kept gives the case its class.
function setBox(old, next) {
  const { row, image } = opened, others = corrections.get(boxGroup(image)).filter((each) => !isSame(each, old.label, old.box));
  const common = { name: cases.names[row], image: image.path, digest: image.digest };
  corrections.set(boxGroup(image), next ? [...others, { ...common, ...next }] : others);
  if (next && next.action !== "rejected" && !currentLabels(row).includes(next.label)) chooseLabel(row, next.label);
}

function finishDrawing(corners) {
  const { width, height } = opened.image, [xa, ya, xb, yb] = corners.map((value, i) => clamp(Math.round(value), 0, i % 2 ? height : width));
  const box = [Math.min(xa, xb), Math.min(ya, yb), Math.max(xa, xb), Math.max(ya, yb)];
  if (!(box[2] > box[0] && box[3] > box[1])) return;
  const from = drawing.score === undefined ? drawing.from : [drawing.label, drawing.box];
  setBox(drawing, { action: "redrawn", label: $("#box-label").value, box, from });
  drawing = null;
}

function dragBox(down) {
  const stage = $("#stage"), shot = $("#stage .shot"), { image } = opened, area = shot.getBoundingClientRect();
  const point = (event) => [((event.clientX - area.left) / area.width) * image.width, ((event.clientY - area.top) / area.height) * image.height];
  const [x, y] = point(down), outline = shot.appendChild(el("span", { class: "box active", hidden: "" }));
  stage.setPointerCapture(down.pointerId);
  stage.onpointermove = (event) => {
    const [x1, y1] = point(event);
    outline.hidden = false;
    outline.style = cases.colour(image.row, $("#box-label").value) + placeOf(image, [Math.min(x, x1), Math.min(y, y1), Math.max(x, x1), Math.max(y, y1)]);
  };
  stage.onpointerup = stage.onpointercancel = (event) => {
    stage.onpointermove = stage.onpointerup = stage.onpointercancel = null;
    if (event.type === "pointerup" && Math.hypot(event.clientX - down.clientX, event.clientY - down.clientY) > 5) finishDrawing([x, y, ...point(event)]);
    render();
  };
}

const boxClasses = () => [...new Set([...currentLabels(opened.row), ...cases.classes])].filter((name) => name !== cases.classes[cases.none]);

// The corners can be typed too, for those with no mouse.
function drawingForm(image) {
  const corners = (drawing.box ?? [0, 0, image.width, image.height]).map((value, i) =>
    el("input", { type: "number", value, id: COLUMNS[5 + i], "aria-label": ["Left", "Top", "Right", "Bottom"][i] }));
  const classes = boxClasses().map((name) => el("option", { selected: name === drawing.label, value: name }, name));
  return [
    el("p", { class: "notice" }, "Drag on the picture, or type the left, top, right and bottom."),
    el("div", { class: "buttons" }, corners),
    el("div", { class: "buttons" },
      el("select", { id: "box-label", "aria-label": "Class of the box" }, classes),
      button("save-box", "Save", () => finishDrawing(corners.map((input) => input.valueAsNumber))),
      button("cancel-box", "Cancel", () => (drawing = null))),
  ];
}

function objectControls(object, i) {
  const light = (on) => () => $(`#stage [data-object="${i}"]`)?.classList.toggle("active", on);
  const judge = (action, text) => button(`${text.toLowerCase()}-${i}`, text,
    () => setBox(object, object.action !== action && { action, label: object.label, box: object.box }), { "aria-pressed": `${object.action === action}` });
  const note = object.score === undefined ? object.action : scoreText(object.score) + (object.believed ? "" : ", too weak to count");
  return el("div", { class: "object", onmouseenter: light(true), onmouseleave: light(false), onfocusin: light(true), onfocusout: light(false) },
    el("span", { class: "dot", style: cases.colour(opened.row, object.label) }, object.label), " ", el("small", {}, note),
    el("div", { class: "buttons" },
      object.score === undefined ? button(`remove-${i}`, "Remove", () => setBox(object, null)) : [judge("accepted", "Accept"), judge("rejected", "Reject")],
      button(`redraw-${i}`, "Redraw", () => (drawing = object))));
}

function boxEditor(image) {
  const add = button("add-box", "Draw a new box", () => (drawing = { label: boxClasses()[0] }));
  return [el("h3", {}, "Boxes"), drawing ? drawingForm(image) : [objectsOf(image).map(objectControls), el("div", { class: "buttons" }, add)]];
}
