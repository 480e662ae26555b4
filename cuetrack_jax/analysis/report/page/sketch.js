// Drawing lines, zones and regions to ignore. A change to them is announced as "places".
"use strict";

const DRAWN = { line: "line", zone: "zone", ignore: "region to ignore" };
const BY_KEYS = "By keyboard: arrows move the cross, Shift in small steps, and Enter sets a point.";
const HINTS = {
  line: `Click the line's two ends. Its arrow will point forward. ${BY_KEYS}`,
  zone: `Click each corner, then Finish or the last corner again. ${BY_KEYS}`,
  ignore: `Boxes with their centre inside are left out. Click each corner, then Finish. ${BY_KEYS}`,
};
const SNAP = 10; // CSS pixels within which a click is on a corner
const KEY_STEPS = 50; // across the picture

/** Positive if the way from a over b to c turns one way, negative if the other, and 0 if straight. */
const turn = ([ax, ay], [bx, by], [cx, cy]) =>
  Math.sign((bx - ax) * (cy - ay) - (by - ay) * (cx - ax));

/** Whether the edges a-b and c-d cross or touch. */
function edgesMeet([a, b], [c, d]) {
  const reaches = (axis) =>
    Math.max(a[axis], b[axis]) >= Math.min(c[axis], d[axis]) &&
    Math.max(c[axis], d[axis]) >= Math.min(a[axis], b[axis]);
  const straddle = turn(a, b, c) * turn(a, b, d) <= 0 && turn(c, d, a) * turn(c, d, b) <= 0;
  return straddle && reaches(0) && reaches(1);
}

/** Whether an outline through these corners crosses, touches or runs back along itself. */
function isTangled(corners, closed) {
  const edges = corners.map((corner, at) => [corner, corners[(at + 1) % corners.length]]);
  if (!closed) edges.pop();
  const turnsBack = ([a, b], [, c]) =>
    !turn(a, b, c) && (b[0] - a[0]) * (c[0] - b[0]) + (b[1] - a[1]) * (c[1] - b[1]) <= 0;
  return edges.some((edge) =>
    edges.some((other) => {
      if (other[0] === edge[1]) return turnsBack(edge, other);
      return other !== edge && other[1] !== edge[0] && edgesMeet(edge, other);
    }),
  );
}

const storedPlaces = () => storage.read(`places:${report.site.key}`) ?? {}; // by camera

const sketch = {
  // { kind, points } and, but for regions to ignore, `name`. `counted` is its name in the counts.
  places: new Map(Object.entries(storedPlaces())).get(report.site.camera) ?? [
    ...report.places.map(({ name, kind, points }) => ({ name, kind, points, counted: name })),
    ...(report.site.entry.ignore ?? []).map((points) => ({ kind: "ignore", points })),
  ],
  history: [], // earlier values of `places`
  draft: null,
  pointer: null,

  begin(kind) {
    this.draft = this.draft?.kind === kind ? null : { kind, points: [] };
    this.pointer = [WIDTH, HEIGHT].map((side) => Math.round(side / 2));
    if (this.draft) views.canvases[0].focus();
    this.refresh();
  },

  movePointer(direction, isFine) {
    const step = isFine ? 1 : Math.ceil(WIDTH / KEY_STEPS);
    this.pointer = this.pointer.map((at, axis) =>
      clamp(at + step * direction[axis], 0, report.size[axis]),
    );
    views.draw();
  },

  /** A point within `reach` of the first or the last corner finishes the outline. */
  addCorner(point, reach = 1) {
    const { kind, points } = this.draft;
    const isOn = (corner) =>
      corner && Math.hypot(corner[0] - point[0], corner[1] - point[1]) < reach;
    if (isOn(points[0]) || isOn(points.at(-1))) return points.length >= 3 && this.finish();
    if (isTangled([...points, point], false)) return this.refresh("Edges must not cross.");
    points.push([...point]);
    return kind === "line" && points.length === 2 ? this.finish() : this.refresh();
  },

  finish() {
    const { kind, points } = this.draft;
    if (kind !== "line" && isTangled(points, true)) {
      return this.refresh("The closing edge would cross or lie on another. Undo or add a corner.");
    }
    let number = 1;
    while (this.places.some(({ name }) => name === `${kind}${number}`)) number += 1;
    this.draft = null;
    if (usesTab) byId(`draw-${kind}`).focus();
    const named = kind !== "ignore" && { name: `${kind}${number}` };
    return this.change([...this.places, { ...named, kind, points }]);
  },

  change(places, isUndoing = false) {
    if (!isUndoing) this.history.push(this.places);
    this.places = places;
    storage.write(`places:${report.site.key}`, { ...storedPlaces(), [report.site.camera]: places });
    announce("places");
    this.refresh();
  },

  undo() {
    if (this.draft?.points.pop()) this.refresh();
    else if (this.history.length) this.change(this.history.pop(), true);
  },

  paint(painter) {
    if (!this.draft) return;
    const [[x, y], arm] = [this.pointer, 8 * painter.unit];
    const cross = [
      [x - arm, y, x + arm, y],
      [x, y - arm, x, y + arm],
    ];
    for (const points of [[...this.draft.points.flat(), x, y], ...cross]) {
      painter.trace(points);
      painter.outlined(INK.plain, 2);
    }
    for (const point of this.draft.points) painter.dot(...point, INK.plain, 4);
  },

  refresh(fault = "") {
    const { draft, places, history } = this;
    byId("sketch").hidden = !draft && !places.length && !history.length;
    byId("sketch-hint").textContent = HINTS[draft?.kind] ?? "";
    byId("sketch-fault").textContent = fault;
    byId("sketch-finish").hidden = !draft || draft.kind === "line";
    byId("sketch-finish").disabled = !(draft?.points.length >= 3);
    byId("sketch-undo").disabled = !draft?.points.length && !history.length;
    for (const kind in DRAWN) byId(`draw-${kind}`).ariaPressed = draft?.kind === kind;
    document.body.classList.toggle("sketching", draft !== null);
    // The editors stay while their number does, or leaving a name would lose the next click.
    const editors = byId("sketch-places");
    if (editors.children.length !== places.length) {
      editors.replaceChildren(...places.map((place, at) => this.editor(place, at)));
    }
    places.forEach(({ name }, at) => name && (editors.children[at].firstChild.value = name));
    views.draw();
  },

  editor({ kind }, at) {
    const remove = make("button", { ariaLabel: `Remove the ${DRAWN[kind]}` }, "×");
    remove.onclick = () => this.change(this.places.toSpliced(at, 1));
    if (kind === "ignore") return make("span", {}, muted("ignored"), remove);
    const field = make("input", { type: "text", ariaLabel: `Name of the ${kind}` });
    field.onchange = () => this.rename(at, field.value.trim());
    return make("span", {}, field, remove);
  },

  rename(at, name) {
    if (!name) return this.refresh("A line or a zone needs a name.");
    if (this.places.some((place, other) => other !== at && place.name === name)) {
      return this.refresh(`Another line or zone is called “${name}”.`);
    }
    return this.change(this.places.with(at, { ...this.places[at], name }));
  },
};

for (const kind in DRAWN) byId(`draw-${kind}`).onclick = () => sketch.begin(kind);
byId("sketch-finish").onclick = () => sketch.finish();
byId("sketch-undo").onclick = () => sketch.undo();
