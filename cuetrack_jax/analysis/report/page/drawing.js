// Drawing on a picture, in the footage's own pixels.
"use strict";

// The picture is dark or a photograph, so these do not follow the page's theme.
const INK = {
  switch: "#c49bff",
  lost: "#ffa733",
  false: "#ff4d6d",
  plain: "#fff",
  dark: "#10131a",
};

class Painter {
  /** `part` of the picture fills the context's `width`. It is a left, a top and a width. */
  constructor(context, width, part = [0, 0, WIDTH]) {
    Object.assign(this, { context, part, unit: part[2] / width }); // `unit` is one CSS pixel
    context.scale(1 / this.unit, 1 / this.unit);
    context.translate(-part[0], -part[1]);
    context.lineJoin = "round";
  }

  static on(canvas, part) {
    const context = sharpContext(canvas);
    context.fillStyle = INK.dark; // here and not by CSS, whose backgrounds may not be printed
    context.fillRect(0, 0, canvas.clientWidth + 1, canvas.clientHeight + 1);
    return new Painter(context, canvas.clientWidth, part);
  }

  image(source, alpha = 1) {
    if (!source) return;
    this.context.globalAlpha = alpha;
    this.context.drawImage(source, 0, 0, WIDTH, HEIGHT);
    this.context.globalAlpha = 1;
  }

  /** `points` are x, y, x, y and so on. */
  trace(points, closed = false) {
    this.context.beginPath();
    for (let at = 0; at < points.length; at += 2) this.context.lineTo(points[at], points[at + 1]);
    if (closed) this.context.closePath();
  }

  stroke(colour, width, dashed = false) {
    this.context.setLineDash(dashed ? [5 * this.unit, 3 * this.unit] : []);
    Object.assign(this.context, { strokeStyle: colour, lineWidth: width * this.unit }).stroke();
  }

  outlined(colour, width) {
    this.stroke("#0009", width + 2);
    this.stroke(colour, width);
  }

  fill(colour) {
    Object.assign(this.context, { fillStyle: colour }).fill();
  }

  dot(x, y, colour, radius) {
    this.context.beginPath();
    this.context.arc(x, y, radius * this.unit, 0, 2 * Math.PI);
    this.fill(colour);
  }

  box([x1, y1, x2, y2], colour, width = 1.5, dashed = false) {
    this.trace([x1, y1, x2, y1, x2, y2, x1, y2], true);
    this.stroke(colour, width, dashed);
  }

  /** Above the point, or as near to it as fits in the canvas. It joins `others`, and avoids them. */
  label(text, x, y, colour, others = []) {
    const { context, unit } = this;
    const { clientWidth, clientHeight } = context.canvas;
    context.save();
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    context.font = "600 11px system-ui, sans-serif";
    const width = context.measureText(text).width + 6;
    const left = clamp((x - this.part[0]) / unit - 1, 0, Math.max(clientWidth - width, 0));
    let top = clamp((y - this.part[1]) / unit - 14, 0, clientHeight - 14);
    const covers = (one) =>
      Math.abs(one.top - top) < 15 && one.left < left + width && left < one.left + one.width;
    const away = top > clientHeight / 2 ? -1 : 1;
    while (others.some(covers)) top += away;
    others.push({ left, top, width });
    Object.assign(context, { fillStyle: colour }).fillRect(left, top, width, 14);
    Object.assign(context, { fillStyle: INK.dark }).fillText(text, left + 3, top + 11);
    context.restore();
  }

  ring(x, y, colour) {
    this.context.beginPath();
    this.context.arc(x, y, 9 * this.unit, 0, 2 * Math.PI);
    this.outlined(colour, 2.5);
  }

  /** Its points are x, y and frame. */
  path({ id, path }, width, alpha = 1) {
    if (!path.length) return;
    this.trace(path.flatMap(([x, y]) => [x, y]));
    this.stroke(colourOf(id, alpha), width);
    this.dot(...path.at(-1).slice(0, 2), colourOf(id, alpha), width + 1.5);
  }

  /** A line's arrow points forward. Labels go below, since those of tracks are above. */
  places(places, textOf) {
    for (const { kind, points } of places) {
      this.trace(points.flat(), kind !== "line");
      if (kind !== "line") this.fill(kind === "zone" ? "#ffffff1c" : "#10131a99");
      if (kind === "ignore") this.stroke(INK.plain, 1.5, true);
      else this.outlined(INK.plain, 2);
      if (kind === "line") this.arrow(...points);
    }
    const labels = [];
    for (const place of places) {
      const [x, y] = place.points.reduce((low, point) => (point[1] > low[1] ? point : low));
      this.label(textOf(place), x, y + 17 * this.unit, INK.plain, labels);
    }
  }

  arrow([x1, y1], [x2, y2]) {
    const scale = this.unit / Math.hypot(x2 - x1, y2 - y1);
    const [dx, dy] = [(x2 - x1) * scale, (y2 - y1) * scale];
    const at = (along, across) => [
      (x1 + x2) / 2 + along * dx - across * dy,
      (y1 + y2) / 2 + along * dy + across * dx,
    ];
    this.trace([at(0, 0), at(0, 20), at(-5, 13), at(0, 20), at(5, 13)].flat());
    this.outlined(INK.plain, 2);
  }
}

/** A promise of the image, or of null if it cannot be read. */
function loadImage(name) {
  return new Promise((resolve) => {
    const image = make("img", { src: FILES + name, onerror: () => resolve(null) });
    image.onload = () => resolve(image);
  });
}

const heatMap = loadImage("heat.png");
const pathMaps = [];
listen("edits", () => delete pathMaps[0]);

/** All of a result's paths, drawn once: there may be many thousands. */
function pathMap(result) {
  if (!pathMaps[result]) {
    const scale = 1400 / Math.max(WIDTH, HEIGHT);
    const canvas = make("canvas", { width: WIDTH * scale + 1, height: HEIGHT * scale + 1 });
    const painter = new Painter(canvas.getContext("2d"), canvas.width);
    const { tracks } = report.results[result];
    const alpha = clamp(8 / Math.sqrt(tracks.length), 0.12, 0.9);
    for (const track of tracks) painter.path(track, tracks.length > 300 ? 1 : 2.5, alpha);
    pathMaps[result] = canvas;
  }
  return pathMaps[result];
}
