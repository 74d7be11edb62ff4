// One case, large, with its label to confirm or change.

const SPLIT_NOTES = ["not used for training", "scored while it was held out", "so its scores flatter", "not in the split, or a copy of a training image", ""];
const MOST_LABEL_BUTTONS = 10;

let opened = null; // the case in the viewer: its row, its image, and the list that it was opened from

function step(by) {
  const at = opened.list.indexOf(opened.row) + by, row = opened.list[at];
  const page = view.view === "images" && at >= PAGE ? 1 + Math.floor(at / PAGE) : "";
  if (row !== undefined) go({ open: cases.names[row], image: "", page }, true);
}

function closeViewer() {
  const name = view.open;
  go({ open: "", image: "" });
  $$(".card").find((each) => each.title === name && each.offsetParent)?.focus();
}

function toggleLayer(name) {
  const hidden = new Set(view.hide?.split(","));
  if (!hidden.delete(name)) hidden.add(name);
  go({ hide: [...hidden].join(",") }, true);
}

// A click enlarges the picture about that point, and another undoes it.
function zoom({ clientX, clientY }) {
  const area = $("#stage .shot")?.getBoundingClientRect();
  if (area && $("#stage").classList.toggle("zoomed")) $("#stage").style = `--about:${clientX - area.left}px ${clientY - area.top}px`;
}

function settle(labels) {
  setLabels(opened.row, labels);
  render();
  step(1);
}

// Of many classes, those that the case is likeliest to have.
function labelChoices(row) {
  if (cases.classes.length <= MOST_LABEL_BUTTONS) return cases.classes;
  const likely = cases.ranked(row).slice(0, 6).map(([c]) => cases.classes[c]);
  return [...new Set([...likely, ...cases.labels(row, TRUE), cases.classes[cases.none]])];
}

// `id` lets the keyboard's focus return to the button when the panel is drawn again.
function button(id, text, act, attributes = {}) {
  return el("button", { id, onclick: () => (act(), render()), ...attributes }, text);
}

function labelEditor(row) {
  const labels = currentLabels(row), edit = labelEdit(row), choices = [...new Set([...labelChoices(row), ...labels])];
  const choice = (name, i) => button(`label-${i}`, [name, i < 9 && el("kbd", {}, `${i + 1}`)], () => chooseLabel(row, name),
    { "aria-pressed": `${labels.includes(name)}`, "data-label": name });
  const typed = ({ key, target }) => key === "Enter" && target.value.trim() && (chooseLabel(row, target.value.trim()), render());
  const predicted = cases.labels(row, SAID);
  return [
    el("h3", {}, "The right label ", el("small", { id: "label-state" }, edit.length && edit[0].action)),
    el("div", { class: "buttons" }, choices.map(choice)),
    el("div", { class: "buttons" },
      el("input", { id: "other-label", list: "classes", placeholder: "Another label, then Enter", "aria-label": "Another label", onkeydown: typed }),
      el("datalist", { id: "classes" }, cases.classes.map((value) => el("option", { value }))),
      button("unsure", "Can't tell", () => setLabels(row, []), { "aria-pressed": `${edit[0]?.label === ""}` })),
    el("div", { class: "buttons" },
      labels.length && el("button", { id: "confirm", class: "primary", onclick: () => settle(labels) }, "Confirm", el("kbd", {}, "C")),
      `${predicted}` !== `${labels}` && el("button", { id: "agree", onclick: () => settle(predicted) }, "Take the prediction", el("kbd", {}, "P")),
      corrections.made.has(labelGroup(row)) && button("undo", "Undo", () => corrections.set(labelGroup(row), null))),
    corrections.unsaved && el("p", { class: "notice" }, $("#unsaved").textContent),
  ];
}

function scoreBars(row) {
  const [low, high] = scoreRange(), shown = ([c], i) => i < 5 || cases.has(row, c, TRUE | SAID);
  return el("div", { class: "meter" }, cases.ranked(row).filter(shown).map(([c, score]) => [
    el("span", {}, cases.classes[c]),
    el("i", { style: `${cases.colour(row, cases.classes[c])}--share:${clamp((score - low) / (high - low), 0, 1)}` }),
    el("b", {}, scoreText(score)),
  ]));
}

function notes(row) {
  const shown = Object.entries(cases.lists).filter(([name, list]) => list.has(row) && (name === view.show || name === "unfamiliar"));
  return shown.map(([, list]) => {
    const [note, twin] = list.get(row), other = cases.names[twin];
    return el("p", { class: "notice" }, note, other && [": ", el("a", { href: addressOf({ open: other, image: "" }) }, other)]);
  });
}

function renderViewer() {
  const row = cases && view.open ? cases.names.indexOf(view.open) : -1, viewer = $("#viewer");
  if (row < 0) return (opened = drawing = null), viewer?.close();
  const { cover, images } = cases.images(row), image = images[parseInt(view.image)] ?? images[cover], focused = document.activeElement.id;
  const list = opened?.list.includes(row) ? opened.list : view.view === "images" ? matching(view) : [row];
  if (opened?.row !== row || opened.image?.path !== image?.path) {
    drawing = null;
    $("#stage").classList.remove("zoomed");
  }
  opened = { row, image, list };
  const at = list.indexOf(row), part = cases.parts[row], ignored = cases.labels(row, UNKNOWN).join(", ");
  fill($("#position"), at >= 0 && `${number(at + 1)} of ${number(list.length)}`);
  $("#previous").disabled = at <= 0;
  $("#next").disabled = at === list.length - 1;
  fill($("#stage"), image ? picture(image, true) : el("p", {}, "This bag is vectors, with no picture."));
  $("#stage").classList.toggle("drawing", Boolean(drawing));
  const layers = { heat: ".heat", masks: ".mask:not(.truth)", boxes: ".box:not(.truth)", truth: ".truth" };
  for (const [name, selector] of Object.entries(layers)) $(`#viewer [data-layer=${name}]`).disabled = !$(`#stage ${selector}`);
  const imageButton = (each, i) => el("button", { id: `image-${i}`, title: each.path, "aria-pressed": `${each === image}`, onclick: () => go({ image: i }, true) }, `${i + 1}`);
  fill($("#panel"),
    el("h2", { id: "viewer-name" }, cases.names[row]),
    images.length > 1 && el("div", { class: "buttons" }, "Image", images.map(imageButton)),
    image && el("small", {}, image.path !== cases.names[row] && `${image.path} · `, `${image.width} × ${image.height}`,
      cases.folder && [" · ", el("a", { href: originalOf(image), target: "_blank" }, "Open the original")]),
    el("dl", {}, labelFields(row),
      ignored && [el("dt", {}, "Unknown"), el("dd", {}, ignored)],
      cases.mistake(row) && [el("dt", {}, "Mistake"), el("dd", {}, cases.mistake(row))],
      el("dt", {}, "Split"), el("dd", {}, Object.values(SPLITS)[part], " ", el("small", {}, SPLIT_NOTES[part]))),
    notes(row),
    image?.heat && isGuess(image) && el("small", { id: "guess" }, `Nothing was found here. The heat map shows what looks most like ${cases.classes[cases.ranked(row)[0][0]]}.`),
    el("h3", {}, "Scores"), scoreBars(row),
    labelEditor(row),
    image && boxEditor(image));
  if (!viewer.open) viewer.showModal();
  else if (!viewer.contains(document.activeElement) || document.activeElement.disabled) {
    const again = document.getElementById(focused);
    (again && !again.disabled ? again : $("#stage")).focus();
  }
}

function viewerKey(event) {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.toLowerCase(), layer = { h: "heat", m: "masks", b: "boxes", t: "truth" }[key];
  const control = { arrowleft: "previous", arrowright: "next", c: "confirm", p: "agree" }[key] ?? `label-${key - 1}`;
  if (layer) toggleLayer(layer);
  else document.getElementById(control)?.click();
}
