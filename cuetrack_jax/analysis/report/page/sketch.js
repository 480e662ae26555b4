// Drawing lines and zones, and the options that count them.
"use strict";

const HINTS = {
  line: "Click the line's two ends. Its arrow will point forward. Escape cancels.",
  zone: "Click each corner, then the first one again. Escape cancels.",
  none: "To count these, give the options below to cuetrack count, report or track.",
};
const SNAP = 10; // CSS pixels within which a click is on a corner

const sketch = {
  places: report.places.map(({ name, kind, points }) => ({ name, kind, points, counted: name })),
  draft: null,
  pointer: null,

  begin(kind) {
    this.draft = this.draft?.kind === kind ? null : { kind, points: [] };
    this.refresh();
  },

  /** `unit` is one CSS pixel in the picture's. */
  click(point, unit) {
    const { kind, points } = this.draft;
    const isOn = (corner) =>
      corner && Math.hypot(corner[0] - point[0], corner[1] - point[1]) < SNAP * unit;
    const closes = isOn(points[0]) || isOn(points.at(-1));
    if (!closes) points.push(point);
    if (kind === "line" ? points.length === 2 : closes && points.length >= 3) {
      let number = 1;
      while (this.places.some(({ name }) => name === `${kind}${number}`)) number += 1;
      this.places.push({ name: `${kind}${number}`, kind, points });
      this.draft = null;
    }
    this.refresh();
  },

  paint(painter) {
    if (!this.draft) return;
    painter.trace([...this.draft.points.flat(), ...(this.pointer ?? [])]);
    painter.outlined(INK.plain, 2);
    for (const point of this.draft.points) painter.dot(...point, INK.plain, 4);
  },

  refresh() {
    byId("sketch").hidden = !this.draft && !this.places.length;
    byId("sketch-hint").textContent = HINTS[this.draft?.kind ?? "none"];
    for (const kind of ["line", "zone"])
      byId(`draw-${kind}`).ariaPressed = this.draft?.kind === kind;
    document.body.classList.toggle("sketching", this.draft !== null);
    byId("sketch-places").replaceChildren(...this.places.map((place) => this.editor(place)));
    this.writeOptions();
  },

  editor(place) {
    const name = make("input", {
      type: "text",
      value: place.name,
      ariaLabel: `Name of the ${place.kind}`,
    });
    name.oninput = () => {
      place.name = name.value.trim() || place.kind;
      this.writeOptions();
    };
    const remove = make("button", { ariaLabel: `Remove the ${place.kind}`, title: "Remove" }, "×");
    remove.onclick = () => {
      this.places = this.places.filter((other) => other !== place);
      this.refresh();
    };
    return make("span", {}, name, remove);
  },

  writeOptions() {
    const options = this.places.map(({ name, kind, points }) => {
      const joint = name.startsWith("-") ? "=" : " "; // or it would be taken for an option
      return `--${kind}${joint}${quoted(`${name}=${points.flat().join(",")}`)}`;
    });
    byId("options").value = options.join(" ");
    byId("copy").textContent = "Copy";
    views.draw();
  },
};

/** For a POSIX shell. */
const quoted = (text) => (/^\w[\w=,.-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

byId("draw-line").onclick = () => sketch.begin("line");
byId("draw-zone").onclick = () => sketch.begin("zone");
byId("copy").onclick = async () => {
  byId("options").select();
  await navigator.clipboard.writeText(byId("options").value);
  byId("copy").textContent = "Copied";
};
document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape" && sketch.draft) sketch.begin(sketch.draft.kind);
});
