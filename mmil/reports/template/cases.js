// One model's predictions, as sections/cases.py packs them. A case is a bag, known by its row.

const TRUE = 1, STORED = 2, UNKNOWN = 4, SAID = 8; // a score's flags; SAID is STORED under the thresholds in view
const MISSED = 16, FALSE = 32; // a case's summary has these too, beside the TRUE and SAID of any of its scores
const SPLITS = { test: "Test", train: "Training", seen: "Seen by this model", other: "Left out", unlabelled: "Unlabelled" };
const [TEST, HELD_OUT, , , UNLABELLED] = range(5);
const DISTINCT_COLOURS = 6;

async function inflate(text) {
  const packed = atob(text), bytes = new Uint8Array(packed.length);
  for (let i = 0; i < packed.length; i++) bytes[i] = packed.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}

class Cases {
  static async of({ packed, ...settings }) {
    const buffers = await Promise.all(Object.entries(packed).map(async ([name, text]) => [name, await inflate(text)]));
    return new Cases(settings, Object.fromEntries(buffers));
  }

  constructor(settings, buffers) {
    Object.assign(this, settings);
    const text = (name) => new TextDecoder().decode(buffers[name]);
    this.names = JSON.parse(text("names"));
    this.digests = text("digests").split("\n");
    this.details = text("details").split("\n");
    this.parts = new Uint8Array(buffers.parts);
    this.columns = new Uint16Array(buffers.columns);
    this.flags = new Uint8Array(buffers.flags);
    this.scores = new Float32Array(buffers.scores);
    this.starts = new Uint32Array(this.names.length + 1);
    new Uint16Array(buffers.counts).forEach((count, row) => (this.starts[row + 1] = this.starts[row] + count));
    this.rows = range(this.names.length);
    this.summary = new Uint8Array(this.names.length);
    this.none = this.classes.length - 1; // the label of a case with no class counts as one more class
    this.lists = Object.fromEntries(
      Object.entries(this.lists).map(([name, entries]) => [name, new Map(entries.map(([row, ...rest]) => [row, rest]))]),
    );
  }

  // Follows models/decisions.py, for the model that `mmil set-thresholds` would write. `moved` maps classes to thresholds.
  decide(moved) {
    const key = JSON.stringify([...moved]);
    if (key === this.decided) return;
    this.decided = key;
    const { flags, scores, columns, starts } = this;
    const bestOnly = moved.size > 0 && this.atMostOne, exactlyOne = bestOnly && !this.thresholds;
    const limits = this.classes.map((_, c) => moved.get(c) ?? (bestOnly ? this.ownThresholds[c] : null));
    for (const row of this.rows) {
      let best = -1, bestStanding = exactlyOne ? 0 : 2, summary = 0, rest = null;
      for (let at = starts[row]; bestOnly && !exactlyOne && at < starts[row + 1]; at++) {
        if (columns[at] < this.known) rest = (rest ?? 1) - scores[at]; // the negative label's probability
      }
      for (let at = starts[row]; at < starts[row + 1]; at++) {
        const limit = limits[columns[at]] ?? rest, standing = limit === null ? 1 : 2 * (scores[at] >= limit);
        const said = !bestOnly && (standing === 1 ? flags[at] & STORED : standing);
        flags[at] = (flags[at] & ~SAID) | (said ? SAID : 0);
        const better = standing > bestStanding || (standing === bestStanding && (best < 0 || scores[at] > scores[best]));
        if (better && columns[at] < this.known) [best, bestStanding] = [at, standing];
      }
      if (bestOnly && best >= 0) flags[best] |= SAID;
      for (let at = starts[row]; at < starts[row + 1]; at++) {
        const state = flags[at] & (TRUE | UNKNOWN | SAID);
        summary |= state | (state === TRUE ? MISSED : state === SAID && this.parts[row] !== UNLABELLED ? FALSE : 0);
      }
      this.summary[row] = summary;
    }
  }

  find(row, c) {
    for (let at = this.starts[row]; at < this.starts[row + 1]; at++) if (this.columns[at] === c) return at;
    return -1;
  }

  // Whether class c is TRUE, SAID or UNKNOWN in a case.
  has(row, c, flag) {
    if (this.parts[row] === UNLABELLED && flag !== SAID) return flag === UNKNOWN;
    if (c === this.none) return flag !== UNKNOWN && !(this.summary[row] & flag);
    return Boolean(this.flags[this.find(row, c)] & flag);
  }

  lacks = (row, c) => !this.has(row, c, TRUE) && !this.has(row, c, UNKNOWN);

  // [class, score] for each score that the page holds, best first.
  ranked(row) {
    const scores = this.scores.subarray(this.starts[row], this.starts[row + 1]);
    return Array.from(scores, (score, i) => [this.columns[this.starts[row] + i], score]).sort((a, b) => b[1] - a[1]);
  }

  labels(row, flag) {
    const names = this.has(row, this.none, flag) ? [this.classes[this.none]] : [];
    for (let at = this.starts[row]; at < this.starts[row + 1]; at++) {
      if (this.flags[at] & flag) names.push(this.classes[this.columns[at]]);
    }
    return names;
  }

  // That of class c, or else the case's best.
  score(row, c = -1) {
    if (c >= 0 && c !== this.none) return this.scores[this.find(row, c)] ?? -Infinity;
    let best = -Infinity;
    for (let at = this.starts[row]; at < this.starts[row + 1]; at++) best = Math.max(best, this.scores[at]);
    return best;
  }

  mistake(row) {
    return ["", "Missed", "False alarm", "Mixed up"][(this.summary[row] & (MISSED | FALSE)) / MISSED];
  }

  // Of many classes, two may look alike. Their colours then go by their order in the case.
  colour(row, name) {
    const names = this.known <= DISTINCT_COLOURS ? this.classes : this.ranked(row).map(([c]) => this.classes[c]);
    return `--c:${names.includes(name) ? names.indexOf(name) : names.length};`;
  }

  // The case's images, and the number of the one with its best evidence.
  images(row) {
    const [cover, packed] = JSON.parse(this.details[row]);
    const images = packed.map(([path, digest, width, height, objects, truth, layers]) => ({
      ...layers,
      row,
      path: path || this.names[row],
      digest: digest || this.digests[row],
      width,
      height,
      truth,
      objects: objects.map(([c, score, believed, ...box], i) => ({ label: this.classes[c], score, believed, box, mask: layers.masks?.[i] })),
    }));
    return { cover, images };
  }
}
