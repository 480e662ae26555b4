// The picture of the current frame, once for each result.
"use strict";

const tracksById = report.results.map(
  ({ tracks }) => new Map(tracks.map((track) => [track.id, track])),
);
const HAS_CLASSES = report.results.some(
  ({ tracks }) => new Set(tracks.map((one) => one.class)).size > 1,
);
const eventsByPlace = Map.groupBy(report.events, ({ place }) => place);

const views = {
  canvases: report.results.map(({ name }) => {
    const canvas = make("canvas", {
      className: "picture",
      role: "img",
      ariaLabel: `Boxes of ${name}`,
    });
    byId("views").append(
      make("figure", {}, report.results.length > 1 && make("h3", {}, name), canvas),
    );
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
      for (const place of sketch.places) {
        painter.place(place, place.name + (result === 0 ? totalsAt(frame, place) : ""));
      }
      paintBoxes(painter, boxes[result], result);
      sketch.paint(painter);
    });
  },
};

function paintBoxes(painter, { tracks, truth }, result) {
  const chosen = player.selection?.result === result ? player.selection : {};
  const withTruth = byId("show-truth").checked;
  const chosenTrack = tracksById[result].get(chosen.track);
  if (chosenTrack) painter.path(chosenTrack, 2);
  for (const { id, box, verdict } of truth.filter(({ id }) => withTruth || id === chosen.object)) {
    const lost = verdict === UNMATCHED;
    painter.box(box, lost ? INK.lost : INK.plain, id === chosen.object ? 2.5 : 1.5, true);
    if (lost) painter.label("lost", box[0], box[3] + 14 * painter.unit, INK.lost);
  }
  for (const { id, box } of tracks) painter.box(box, colourOf(id), id === chosen.track ? 4 : 1.5);
  for (const { id, box, verdict } of tracks) {
    const remark = withTruth && { [UNMATCHED]: "false", [IGNORED]: "not scored" }[verdict];
    const words = [String(id), HAS_CLASSES && tracksById[result].get(id).class, remark];
    painter.label(
      words.filter(Boolean).join(" "),
      box[0],
      box[1],
      remark === "false" ? INK.false : colourOf(id),
    );
  }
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
  const pointOf = ({ offsetX, offsetY }) => [
    clamp(Math.round((offsetX / canvas.clientWidth) * WIDTH), 0, WIDTH),
    clamp(Math.round((offsetY / canvas.clientHeight) * HEIGHT), 0, HEIGHT),
  ];
  canvas.onclick = (event) => {
    const [x, y] = pointOf(event);
    if (sketch.draft) return sketch.click([x, y], WIDTH / canvas.clientWidth);
    const under = ({ box }) => box[0] <= x && x <= box[2] && box[1] <= y && y <= box[3];
    player.selection = { result, track: views.boxes[result]?.tracks.find(under)?.id };
    announce("selection");
    return views.draw();
  };
  canvas.onpointermove = canvas.onpointerleave = (event) => {
    sketch.pointer = event.type === "pointermove" ? pointOf(event) : null;
    if (sketch.draft) views.draw();
  };
  onResize(canvas, () => views.draw());
});

byId("truth-option").hidden = !HAS_TRUTH;
for (const layer of ["paths", "heat", "truth"]) byId(`show-${layer}`).onchange = () => views.draw();
