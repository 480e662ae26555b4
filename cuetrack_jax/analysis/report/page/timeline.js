// A bar for each track, packed into lanes, under ticks for events, doubts and each kind of mistake.
"use strict";

const AXIS_HEIGHT = 20;
const TICK_WIDTH = 4;
const TICK_HEIGHT = 7;
const REACH = 4; // CSS pixels within which the pointer is on something, or has not been dragged
const LANES_HEIGHT = 170; // shared among all lanes, as far as each stays between these two
const [THINNEST_LANE, THICKEST_LANE] = [3, 17];
const AXIS_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 14400, 86400]; // seconds

/** The tracks come in the order in which they begin. */
function packed(tracks) {
  const lanes = [];
  for (const track of tracks) {
    const free = lanes.find((lane) => lane.at(-1).last < track.first);
    if (free) free.push(track);
    else lanes.push([track]);
  }
  return lanes;
}

/** A result's kinds of ticks. Ticks that would cover each other are stacked, in up to `rows`. */
function tickGroups(result) {
  const { mistakes } = report.results[result];
  const ofFirst = (items) => (result === 0 ? items : []);
  return [
    { name: "Event", colour: "muted", items: ofFirst(report.events), entry: eventEntry, rows: 2 },
    { name: "Doubt", colour: "lost", items: ofFirst(report.doubts), entry: doubtEntry, rows: 2 },
    ...Object.entries(KINDS).map(([kind, name]) => ({
      name,
      colour: kind,
      items: mistakes.filter((mistake) => mistake.kind === kind),
      entry: mistakeEntry,
      rows: kind === "switch" ? 3 : 2,
    })),
  ].filter(({ items }) => items.length);
}

const startOf = (item) => item.first ?? item.frame;

/** From top to bottom. Each strip has a `title`, `tracks`, or the `items` of ticks. */
function layOutStrips() {
  const lanes = report.results.map(({ tracks }) => packed(tracks));
  const laneHeight = clamp(LANES_HEIGHT / lanes.flat().length, THINNEST_LANE, THICKEST_LANE);
  const strips = report.results.flatMap(({ name }, result) =>
    [
      ...(IS_COMPARISON ? [{ title: name, height: AXIS_HEIGHT }] : []),
      ...tickGroups(result).map((group) => ({
        ...group,
        items: group.items.toSorted((a, b) => startOf(a) - startOf(b)),
        height: group.rows * TICK_HEIGHT + 3,
      })),
      ...lanes[result].map((tracks) => ({ tracks, entry: trackEntry, height: laneHeight })),
    ].map((strip) => ({ ...strip, result })),
  );
  let top = AXIS_HEIGHT;
  for (const strip of strips) top = (strip.top = top) + strip.height;
  return strips;
}

const timeline = {
  canvas: document.querySelector("#timeline canvas"),
  strips: layOutStrips(), // Drawing gives each its `marks`: an item with the place that it took.
  start: report.first,
  span: FRAMES,
  width: 1,
  pressedAt: null,

  xOf(frame) {
    return ((frame - this.start) / this.span) * this.width;
  },

  frameAt(x) {
    return Math.floor(this.start + (x / this.width) * this.span);
  },

  /** Shows `span` frames around the current one. */
  zoom(span) {
    this.span = clamp(span, Math.min(30, FRAMES), FRAMES);
    this.start = clamp(player.frame - this.span / 2, report.first, report.last + 1 - this.span);
    this.draw();
  },

  draw() {
    const last = this.strips.at(-1) ?? { top: AXIS_HEIGHT, height: 0 };
    const height = Math.ceil(last.top + last.height);
    this.canvas.style.height = `${height}px`;
    this.width = this.canvas.clientWidth;
    const context = sharpContext(this.canvas, height);
    context.font = "11px system-ui, sans-serif";
    context.textBaseline = "middle";
    this.drawAxis(context, height);
    for (const strip of this.strips) {
      context.fillStyle = context.strokeStyle = themed("text");
      if (strip.tracks) this.drawLane(context, strip);
      else if (strip.items) this.drawTicks(context, strip);
      else context.fillText(strip.title, 3, strip.top + 11);
    }
    this.follow();
  },

  drawAxis(context, height) {
    const [from, to] = [secondsOf(this.start), secondsOf(this.start + this.span)];
    const step = AXIS_STEPS.find((one) => (one / (to - from)) * this.width > 70) ?? to - from;
    let free = -Infinity; // Where frames are far apart in time, labels would pile up.
    for (let seconds = Math.floor(from / step) * step; seconds < to; seconds += step) {
      const x = this.xOf(frameOf(seconds));
      if (x < free) continue;
      free = x + 50;
      context.fillStyle = themed("rule");
      context.fillRect(x, 0, 1, height);
      context.fillStyle = themed("muted");
      const label = formatSeconds(seconds, 0);
      if (x + 4 + context.measureText(label).width <= this.width) context.fillText(label, x + 4, 8);
    }
  },

  drawTicks(context, strip) {
    const ends = Array(strip.rows).fill(-Infinity);
    strip.marks = [];
    context.fillStyle = themed(strip.colour);
    for (const item of strip.items) {
      const [from, to] = [this.xOf(startOf(item)), this.xOf((item.last ?? item.frame) + 1)];
      if (to < 0 || from > this.width) continue;
      const width = Math.max(to - from, TICK_WIDTH);
      const left = (from + to - width) / 2;
      const free = ends.findIndex((end) => end < left);
      const row = free >= 0 ? free : ends.indexOf(Math.min(...ends));
      const mark = {
        item,
        left,
        width,
        top: strip.top + row * TICK_HEIGHT,
        height: TICK_HEIGHT - 1,
      };
      strip.marks.push(mark);
      // There may be far more ticks than pixels.
      if (left + width < ends[row] + 0.5) continue;
      ends[row] = left + width;
      context.fillRect(left, mark.top, width, mark.height);
    }
    const chosen = strip.marks.find(({ item }) => item === player.selection?.item);
    context.lineWidth = 1.5;
    if (chosen) context.strokeRect(chosen.left, chosen.top, chosen.width, chosen.height);
  },

  drawLane(context, strip) {
    const { tracks, top, result } = strip;
    const height = strip.height - (strip.height > 8 ? 2 : 1);
    const chosen = player.selection?.result === result ? player.selection : {};
    strip.marks = [];
    for (const track of tracks) {
      const { id, first, last } = track;
      const [left, right] = [Math.max(this.xOf(first), 0), this.xOf(last + 1)];
      if (right < 0 || left > this.width) continue;
      const width = Math.max(right - left - 0.5, 1);
      strip.marks.push({ item: track, left, width, top, height });
      context.fillStyle = colourOf(id);
      context.fillRect(left, top, width, height);
      context.fillStyle = colourOf(id, 0.3);
      for (const [from, to] of gapsOf(track)) {
        const gap = [this.xOf(from), top, this.xOf(to) - this.xOf(from), height];
        if (gap[2] < 1) continue;
        context.clearRect(...gap);
        context.fillRect(...gap);
      }
      context.lineWidth = 2;
      if (id === chosen.track || id === chosen.other) context.strokeRect(left, top, width, height);
      context.fillStyle = INK.dark;
      const hasRoom = height > 9 && width > 7 * String(id).length + 6;
      if (hasRoom) context.fillText(id, left + 3, top + height / 2 + 0.5);
    }
  },

  follow() {
    if (player.frame < this.start - 1 || player.frame >= this.start + this.span)
      return this.zoom(this.span);
    const share = (player.frame + 0.5 - this.start) / this.span;
    document.querySelector("#timeline .playhead").style.left = `${100 * share}%`;
  },

  /** The `strip` under the pointer, and its `items` there: those that it is on, or the nearest. */
  find(event) {
    const [x, y] = pointerIn(this.canvas, event);
    const strip = this.strips.find(({ top, height }) => top <= y && y < top + height);
    const beyond = (at, low, length) => Math.max(low - at, at - low - length, 0);
    const distance = ({ left, width, top, height }) =>
      Math.hypot(beyond(x, left, width), beyond(y, top, height));
    const fromMiddle = ({ left, width }) => Math.abs(left + width / 2 - x) + width;
    const near = (strip?.marks ?? []).filter((mark) => distance(mark) < REACH);
    near.sort((a, b) => distance(a) - distance(b) || fromMiddle(a) - fromMiddle(b));
    const marks = near.filter((mark, at) => at === 0 || distance(mark) === 0);
    return { strip, items: marks.map(({ item }) => item), frame: this.frameAt(x) };
  },

  /** Where ticks still cover each other, each further click at the same place goes to the next. */
  press(event) {
    const { strip, items, frame } = this.find(event);
    const isAgain = this.pressedAt?.clientX === event.clientX;
    const turn = isAgain ? items.indexOf(player.selection?.item) + 1 : 0;
    const item = items[turn % items.length];
    this.pressedAt = { clientX: event.clientX, isDragged: false };
    if (!item) return player.seek(frame);
    if (strip.tracks) {
      if (!event.shiftKey) player.seek(clamp(frame, item.first, item.last));
      player.choose(strip.result, item.id, event.shiftKey);
    } else {
      player.goTo(startOf(item), { ...strip.entry(item, strip.result).selection, item });
    }
    return this.describe(strip, item, items.length - 1);
  },

  /** A hand that shakes during a click does not drag. */
  move(event) {
    const { strip, items, frame } = this.find(event);
    const press = event.buttons === 1 && this.pressedAt;
    if (press) press.isDragged ||= Math.abs(event.clientX - press.clientX) > REACH;
    if (press?.isDragged) player.seek(frame);
    else if (!press && items.length) this.describe(strip, items[0], items.length - 1);
  },

  describe({ entry, result }, item, others) {
    const more = others > 0 && muted(`click again for ${numeral(others)} more here`);
    byId("timeline-caption").replaceChildren(...entry(item, result).words, more || "");
  },
};

timeline.canvas.onpointerdown = (event) => timeline.press(event);
timeline.canvas.onpointermove = (event) => timeline.move(event);
byId("zoom-in").onclick = () => timeline.zoom(timeline.span / 3);
byId("zoom-out").onclick = () => timeline.zoom(timeline.span * 3);
const tickColours = new Map(
  timeline.strips.filter(({ items }) => items).map((one) => [one.name, one.colour]),
);
byId("timeline-legend").append(
  ...[...tickColours].map(([name, colour]) => keyed("span", `var(--${colour})`, name)),
);

listen("frame", () => timeline.follow());
listen("selection", () => timeline.draw());
listen("edits", () => {
  timeline.strips = layOutStrips();
  timeline.draw();
});
onResize(timeline.canvas, () => timeline.draw());
matchMedia("screen and (prefers-color-scheme: dark)").onchange = () => timeline.draw();
