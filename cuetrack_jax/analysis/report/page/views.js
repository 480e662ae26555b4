// The picture of the current frame, once for each result.
"use strict";

const hasClasses = ({ tracks }) => tracks.some((track) => track.class !== tracks[0].class);
let showsClasses = report.results.some(hasClasses);
const trackName = ({ id, class: name }) => (showsClasses && name ? `${name} ${id}` : `Track ${id}`);
const eventsByPlace = Map.groupBy(report.events, ({ place }) => place);

const views = {
  canvases: report.results.map(({ name }) => {
    const properties = { className: "picture", role: "img", ariaLabel: `Boxes of ${name}` };
    const canvas = make("canvas", { ...properties, tabIndex: -1 });
    byId("views").append(make("figure", {}, IS_COMPARISON && make("h3", {}, name), canvas));
    return canvas;
  }),
  frame: null, // the one that is drawn
  boxes: [],

  async draw() {
    const frame = player.shown;
    const [boxes, heat] = await Promise.all([boxesAt(frame), heatMap]);
    if (frame !== player.shown || player.footage.video.seeking) return;
    Object.assign(this, { frame, boxes });
    this.canvases.forEach((canvas, result) => {
      const painter = Painter.on(canvas);
      const [withHeat, withPaths] = [byId("show-heat").checked, byId("show-paths").checked];
      painter.image(player.footage.picture, withHeat || withPaths ? 0.6 : 1);
      if (withHeat && result === 0) painter.image(heat);
      if (withPaths) painter.image(pathMap(result));
      const totals = (place) => (result === 0 ? totalsAt(frame, place) : "");
      painter.places(sketch.places, (place) => (place.name ?? "ignored") + totals(place));
      const chosen = player.selection?.result === result ? player.selection : {};
      paintBoxes(painter, boxes[result], result, chosen);
      if (chosen.item?.point && chosen.item.frame === frame) paintEvent(painter, chosen, boxes[0]);
      sketch.paint(painter);
    });
  },
};

function paintBoxes(painter, { tracks, truth }, result, chosen) {
  const withTruth = byId("show-truth").checked;
  const pair = [chosen.track, chosen.other];
  for (const track of pair.map((id) => tracksById[result].get(id)))
    if (track) painter.path(track, 2);
  for (const { id, box, verdict } of truth.filter(({ id }) => withTruth || id === chosen.object)) {
    const lost = verdict === UNMATCHED;
    painter.box(box, lost ? INK.lost : INK.plain, id === chosen.object ? 2.5 : 1.5, true);
    if (lost) painter.label("lost", box[0], box[3] + 14 * painter.unit, INK.lost);
  }
  for (const { id, box } of tracks) painter.box(box, colourOf(id), pair.includes(id) ? 4 : 1.5);
  for (const { id, box, verdict } of tracks) {
    const remark = withTruth && { [UNMATCHED]: "false", [IGNORED]: "not scored" }[verdict];
    const words = [String(id), showsClasses && tracksById[result].get(id)?.class, remark];
    const colour = remark === "false" ? INK.false : colourOf(id);
    painter.label(words.filter(Boolean).join(" "), box[0], box[1], colour);
  }
}

/** A ring where it was counted, since the object may have no box in that frame. */
function paintEvent(painter, { item, track }, { tracks }) {
  const [[x, y], id] = [item.point, track ?? item.id];
  painter.ring(x, y, colourOf(id));
  if (tracks.some((row) => row.id === id)) return;
  const words = `${id} ${item.how === "vanished" ? "last seen" : "hidden"}`;
  painter.label(words, x + 12 * painter.unit, y + 7 * painter.unit, colourOf(id));
}

/** The running count of a place that was counted, as the end of its label. */
function totalsAt(frame, { counted, kind }) {
  if (counted === undefined) return "";
  const totals = { forward: 0, backward: 0, enter: 0, exit: 0 };
  for (const event of eventsByPlace.get(counted) ?? []) totals[event.event] += event.frame <= frame;
  if (kind === "zone") return `: ${totals.enter - totals.exit} inside`;
  return `: ${totals.forward} forward, ${totals.backward} backward`;
}

views.canvases.forEach((canvas, result) => {
  const pointOf = (event) =>
    pointerIn(canvas, event).map((at, axis) =>
      clamp(Math.round((at * WIDTH) / canvas.getBoundingClientRect().width), 0, report.size[axis]),
    );
  canvas.onclick = (event) => {
    const [x, y] = (sketch.pointer = pointOf(event));
    if (sketch.draft) return sketch.addCorner([x, y], (SNAP * WIDTH) / canvas.clientWidth);
    const under = ({ box }) => box[0] <= x && x <= box[2] && box[1] <= y && y <= box[3];
    const area = ({ box }) => (box[2] - box[0]) * (box[3] - box[1]);
    const [smallest] = (views.boxes[result]?.tracks ?? [])
      .filter(under)
      .sort((a, b) => area(a) - area(b));
    return player.choose(result, smallest?.id, event.shiftKey);
  };
  canvas.onpointermove = (event) => {
    sketch.pointer = pointOf(event);
    if (sketch.draft) views.draw();
  };
  onResize(canvas, () => views.draw());
});

byId("truth-option").hidden = !HAS_TRUTH;
for (const layer of ["paths", "heat", "truth"]) byId(`show-${layer}`).onchange = () => views.draw();
listen("selection", () => player.seeking || views.draw());
listen("edits", () => {
  showsClasses = report.results.some(hasClasses);
  views.draw();
});
