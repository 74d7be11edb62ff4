// A class's threshold, to be dragged over its scores, and the command that sets it.

const BINS = 50;
const thresholdClass = () => Math.max(0, cases.classes.indexOf(view.class));
const shellWord = (text) => (/^[\w./:,=+@%-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`);

function movedThresholds() {
  const given = range(cases.known).map((c) => [c, parseFloat(view[`t:${cases.classes[c]}`])]);
  return new Map(given.filter(([, value]) => Number.isFinite(value)));
}

// Probabilities run from 0 to 1. An SVM's scores have no bounds, so theirs are rounded outwards.
function scoreRange() {
  const [low, high] = cases.range;
  return low >= 0 && high <= 1 ? [0, 1] : [Math.floor(low), Math.ceil(high)];
}

function moveThreshold(text) {
  const [low, high] = scoreRange();
  if (text !== "") go({ [`t:${cases.classes[thresholdClass()]}`]: clamp(Number(text), low, high) }, true);
}

// As `mmil set-thresholds` counts them: where a case has one class at most, any class catches it, and only the cases
// with no class can be false alarms.
function operatingPoint(c, split) {
  const name = cases.classes[c], none = cases.classes[cases.none], anyClass = cases.atMostOne && cases.thresholds;
  const missed = anyClass ? { split, label: name, predicted: none } : { split, label: name, show: "missed" };
  const alarms = anyClass ? { split, label: none, predicted: name } : { split, predicted: name, show: "false" };
  const part = Object.keys(SPLITS).indexOf(split), rows = cases.rows.filter((row) => cases.parts[row] === part);
  const positives = rows.filter((row) => cases.has(row, c, TRUE));
  const negatives = rows.filter((row) => (anyClass ? cases.has(row, cases.none, TRUE) : cases.lacks(row, c)));
  return { split, missed, alarms, positives, negatives, anyClass };
}

function rates({ split, missed, alarms, positives, negatives }) {
  const misses = matching(missed).length, falseAlarms = matching(alarms).length;
  const share = (part, whole) => (whole ? `${((100 * part) / whole).toFixed(1)}%` : "-");
  const link = (filters, text) => el("a", { href: addressOfList(filters) }, text);
  return [
    el("h3", {}, split === "test" ? `Test ${cases.noun}s` : [`Training ${cases.noun}s `, el("small", {}, "each held out in turn")]),
    el("div", { class: "rates", "data-split": split },
      el("div", {}, "Recall", el("b", {}, share(positives.length - misses, positives.length)), link(missed, `${number(misses)} missed`), ` of ${number(positives.length)}`),
      el("div", {}, "False alarms", el("b", {}, share(falseAlarms, negatives.length)), link(alarms, `${number(falseAlarms)} raised`), ` in ${number(negatives.length)}`)),
  ];
}

// Cases with the class stand above the line, and those without hang below. Heights are square roots, so that one case shows.
function histogram(c, { positives, negatives }, threshold) {
  const [low, high] = scoreRange(), binOf = (score) => clamp(Math.floor(((score - low) / (high - low)) * BINS), 0, BINS - 1);
  const [above, below] = [positives, negatives].map((rows) => {
    const counts = new Array(BINS).fill(0);
    for (const row of rows) counts[binOf(cases.score(row, c))]++;
    return counts.map((count) => Math.sqrt(count / Math.max(1, ...counts)));
  });
  const bar = (share, tone) => el("i", { class: tone, style: `--share:${share}` });
  return range(BINS).map((bin) => {
    const passes = low + ((bin + 0.5) / BINS) * (high - low) >= threshold;
    return el("div", {}, bar(above[bin], passes ? "right" : "wrong"), bar(below[bin], passes ? "wrong" : "quiet"));
  });
}

function thresholdCommand(moved) {
  const exactlyOne = cases.atMostOne && !cases.thresholds;
  const rule = exactlyOne && ` Every ${cases.noun} gets one class: this one if its score reaches the line, and otherwise the best of the others.`;
  if (!moved.size) return el("p", {}, "These are the model's own answers. Move the line, and the command that sets it appears here.", rule);
  const setting = shellWord([...moved].map(([c, value]) => `${cases.classes[c]}=${value}`).join(","));
  const command = `mmil set-thresholds ${shellWord(cases.model)} --thresholds ${setting} -o adjusted.h5`;
  return [el("h3", {}, "To use it"), el("span", { class: "command" }, el("code", {}, command), el("button", { "data-copy": "" }, "Copy"))];
}

function renderThreshold() {
  const c = thresholdClass(), name = cases.classes[c], moved = movedThresholds(), [low, high] = scoreRange();
  const threshold = moved.get(c) ?? Number(((cases.thresholds ?? cases.ownThresholds)[c] ?? (low + high) / 2).toPrecision(4));
  Object.assign($("#threshold-slider"), { min: low, max: high, step: high - low > 1 ? 0.01 : 0.002, value: threshold });
  if (document.activeElement !== $("#threshold-value")) $("#threshold-value").value = threshold;
  $("#threshold-reset").disabled = !moved.size;
  fill($("#threshold-command"), thresholdCommand(moved));
  const points = ["train", "test"].map((split) => operatingPoint(c, split)).filter((each) => each.positives.length + each.negatives.length);
  const first = points[0] ?? { positives: [], negatives: cases.rows }, none = cases.classes[cases.none];
  const passing = () => counted(matching({ predicted: name }).length, cases.noun);
  fill($("#operating"), points.length ? points.map(rates)
    : [el("a", { href: addressOfList({ predicted: name }) }, passing()), ` would be called ${name}. Recall and false alarms need true labels.`]);
  fill($("#histogram"), histogram(c, first, threshold));
  const key = `Score for ${name}. ` + (first.split ? `Above: ${cases.noun}s that are ${name}. Below: ${first.anyClass ? none : "the others"}.` : "");
  const caught = first.anyClass && cases.known > 1 ? ` Any answer but ${none} counts as a catch.` : "";
  fill($("#histogram-key"), [`${low}`, key + caught, `${high}`].map((text) => el("span", {}, text)));
  const shown = points.length ? [["Still missed", { ...first.missed, sort: "high" }], ["False alarms", { ...first.alarms, sort: "low" }]] : [];
  fill($("#threshold-cases"), shown.map(([title, filters]) => {
    const cards = sampleCards(filters, 6);
    return cards.length && [el("h2", {}, `${title}, nearest the line`), el("div", { class: "cards" }, cards)];
  }));
}
