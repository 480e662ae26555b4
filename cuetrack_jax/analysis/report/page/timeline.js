// A bar for each track, packed into lanes, under ticks for the events and the mistakes.
"use strict";

const AXIS_HEIGHT = 20;
const TICKS_HEIGHT = 14;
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

/** From top to bottom. Each strip has a `title`, `ticks` or `tracks`. */
function layOutStrips() {
  const lanes = report.results.map(({ tracks }) => packed(tracks));
  const laneHeight = clamp(LANES_HEIGHT / lanes.flat().length, THINNEST_LANE, THICKEST_LANE);
  const strips = report.results.flatMap(({ name, mistakes }, result) => {
    const events = result === 0 ? report.events : [];
    const eventTicks = events.map(({ frame, id }) => ({
      first: frame,
      last: frame,
      kind: "muted",
      track: id,
    }));
    return [
      ...(report.results.length > 1 ? [{ title: name, height: AXIS_HEIGHT }] : []),
      ...[eventTicks, mistakes]
        .filter((ticks) => ticks.length)
        .map((ticks) => ({ ticks, height: TICKS_HEIGHT })),
      ...lanes[result].map((tracks) => ({ tracks, height: laneHeight })),
    ].map((strip) => ({ ...strip, result }));
  });
  let top = AXIS_HEIGHT;
  for (const strip of strips) top = (strip.top = top) + strip.height;
  return strips;
}

const timeline = {
  canvas: document.querySelector("#timeline canvas"),
  strips: layOutStrips(),
  start: report.first,
  span: FRAMES,
  width: 1,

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
      if (strip.tracks) this.drawLane(context, strip);
      else if (strip.ticks) this.drawTicks(context, strip);
      else
        Object.assign(context, { fillStyle: themed("text") }).fillText(
          strip.title,
          3,
          strip.top + 11,
        );
    }
    this.follow();
  },

  drawAxis(context, height) {
    const isRoomy = (seconds) => this.xOf(this.start + seconds * report.fps) > 70;
    const step = (AXIS_STEPS.find(isRoomy) ?? this.span / report.fps) * report.fps;
    const firstTick = report.first + Math.floor((this.start - report.first) / step) * step;
    for (let frame = firstTick; frame < this.start + this.span; frame += step) {
      Object.assign(context, { fillStyle: themed("rule") }).fillRect(this.xOf(frame), 0, 1, height);
      Object.assign(context, { fillStyle: themed("muted") }).fillText(
        clockOf(frame, 0),
        this.xOf(frame) + 4,
        8,
      );
    }
  },

  /** Switches go on top, since they last only a frame. */
  drawTicks(context, { ticks, top, height }) {
    for (const kind of ["muted", "lost", "false", "switch"]) {
      const [offset, share] = { lost: [0, 0.5], false: [0.5, 0.5] }[kind] ?? [0, 1];
      const taken = new Uint8Array(this.width); // by pixel, as there may be far more ticks
      for (const tick of ticks) {
        const [left, right] = [this.xOf(tick.first), this.xOf(tick.last + 1)];
        if (tick.kind === kind && right > 0)
          taken.fill(1, Math.max(left, 0), Math.max(right, left + 2));
      }
      context.fillStyle = themed(kind);
      taken.forEach(
        (on, x) => on && context.fillRect(x, top + offset * (height - 4), 1, share * (height - 4)),
      );
    }
  },

  drawLane(context, { tracks, top, height, result }) {
    const thickness = height - (height > 8 ? 2 : 1);
    const chosen = player.selection?.result === result ? player.selection.track : null;
    for (const { id, first, last, gaps } of tracks) {
      const [left, right] = [Math.max(this.xOf(first), 0), this.xOf(last + 1)];
      if (right < 0 || left > this.width) continue;
      const bar = [left, top, Math.max(right - left - 0.5, 1), thickness];
      Object.assign(context, { fillStyle: colourOf(id) }).fillRect(...bar);
      for (const [from, to] of gaps) {
        const gap = [this.xOf(from), top, this.xOf(to) - this.xOf(from), thickness];
        if (gap[2] < 1) continue;
        context.clearRect(...gap);
        Object.assign(context, { fillStyle: colourOf(id, 0.3) }).fillRect(...gap);
      }
      if (id === chosen)
        Object.assign(context, { strokeStyle: themed("text"), lineWidth: 2 }).strokeRect(...bar);
      if (thickness > 9 && right - left > 7 * String(id).length + 6) {
        Object.assign(context, { fillStyle: INK.dark }).fillText(
          id,
          left + 3,
          top + thickness / 2 + 0.5,
        );
      }
    }
  },

  follow() {
    if (player.frame < this.start - 1 || player.frame >= this.start + this.span)
      return this.zoom(this.span);
    document.querySelector("#timeline .playhead").style.left = `${this.xOf(player.frame + 0.5)}px`;
  },

  /** The track or tick that is nearest to the pointer, within a few pixels. */
  find({ offsetX: x, offsetY: y }) {
    const strip = this.strips.find(({ top, height }) => top <= y && y < top + height);
    let [found, least] = [null, 4];
    for (const item of strip?.tracks ?? strip?.ticks ?? []) {
      const distance = Math.max(this.xOf(item.first) - x, x - this.xOf(item.last + 1), 0);
      if (distance < least) [found, least] = [item, distance];
    }
    return found && { ...found, result: strip.result, isTrack: "tracks" in strip };
  },
};

timeline.canvas.onpointerdown = (event) => {
  const [found, frame] = [timeline.find(event), timeline.frameAt(event.offsetX)];
  if (!found) return player.seek(frame);
  const { result, first, last, id, track, object } = found;
  if (found.isTrack) return player.goTo(clamp(frame, first, last), { result, track: id });
  return player.goTo(first, { result, track, object });
};
timeline.canvas.onpointermove = (event) => {
  if (event.buttons === 1 && event.movementX) player.seek(timeline.frameAt(event.offsetX));
  const found = timeline.find(event);
  const name =
    found &&
    (found.isTrack ? `Track ${found.id}` : (KINDS[found.kind] ?? `Event of track ${found.track}`));
  timeline.canvas.title = found ? `${name}, ${clockOf(found.first)}` : "";
};
byId("zoom-in").onclick = () => timeline.zoom(timeline.span / 3);
byId("zoom-out").onclick = () => timeline.zoom(timeline.span * 3);
byId("timeline-legend").append(
  ...(report.events.length ? [keyed("span", "var(--muted)", "Event")] : []),
  ...Object.entries(HAS_TRUTH ? KINDS : {}).map(([kind, name]) =>
    keyed("span", `var(--${kind})`, name),
  ),
);

listen("frame", () => timeline.follow());
listen("selection", () => timeline.draw());
onResize(timeline.canvas, () => timeline.draw());
matchMedia("(prefers-color-scheme: dark)").onchange = () => timeline.draw();
