// The heading, the scores, the charts and the maps. As the last script, it starts the player.
"use strict";

const SCORES = {
  HOTA: "Detection and association together, in percent",
  MOTA: "One less the misses, false boxes and switches for each true box, in percent",
  IDF1: "Boxes under the right identity, in percent",
  IDSW: "ID switches",
  FN: "True boxes that were lost",
  FP: "False boxes",
};
const SERIES_COLOURS = ["var(--accent)", "var(--second)"];

/** `rows` are pairs of a name and its cells. */
function table(corner, headings, rows) {
  const heading = (text) => make("th", { title: SCORES[text] ?? "" }, text);
  const row = ([name, cells]) =>
    make("tr", {}, make("th", { title: name }, name), ...cells.map((text) => make("td", {}, text)));
  return make("table", {}, make("tr", {}, ...[corner, ...headings].map(heading)), ...rows.map(row));
}

function showHeading() {
  const title = report.results.map(({ name }) => name).join(" and ");
  byId("title").textContent = title;
  document.title = `${title} · Tracking report`;
  byId("facts").textContent = [
    counted(report.results[0].tracks.length, "track"),
    `${counted(FRAMES, "frame")} at ${Number(report.fps.toFixed(2))} a second`,
    report.hasVideo ? `${WIDTH} × ${HEIGHT}` : "no video",
  ].join(" · ");
  if (!HAS_TRUTH) return;
  const names = Object.keys(SCORES);
  const cells = (scores) =>
    names.map((name, at) => (at < 3 ? scores[name].toFixed(1) : numeral(scores[name])));
  const rows = report.results.map(({ name, scores }) => [name, cells(scores)]);
  byId("scores").append(
    table(report.protocol === "classes" ? "By class" : `${report.protocol} rules`, names, rows),
  );
  byId("scores").hidden = false;
}

function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

/** Each series has a value for each of as many equal spans of time. */
function chart(series) {
  const top = Math.max(1, ...series.flat());
  const picture = svg("svg", {
    viewBox: `0 ${-top} ${series[0].length} ${top}`,
    preserveAspectRatio: "none",
  });
  series.forEach((values, at) => {
    const steps = `M0 ${-values[0]}${values.map((value) => `V${-value}h1`).join("")}`;
    const colour = SERIES_COLOURS[at];
    picture.append(svg("path", { d: `${steps}V0H0`, fill: colour, opacity: 0.1 }));
    picture.append(svg("path", { d: steps, fill: "none", stroke: colour }));
  });
  const playhead = make("div", { className: "playhead" });
  const plot = make(
    "div",
    { className: "chart" },
    picture,
    make("span", { className: "top" }, numeral(top)),
    playhead,
  );
  plot.onclick = ({ clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    player.seek(report.first + ((clientX - left) / width) * FRAMES);
    byId("views").scrollIntoView({ block: "nearest" });
  };
  listen(
    "frame",
    () => (playhead.style.left = `${(100 * (player.frame - report.first + 0.5)) / FRAMES}%`),
  );
  const times = [0, 0.5, 1].map((share) =>
    make("span", {}, clockOf(report.first + share * FRAMES, 0)),
  );
  return [plot, make("div", { className: "axis" }, ...times)];
}

function chartCard(title, series, figures) {
  const keys = Object.keys(series).map((name, at) => keyed("span", SERIES_COLOURS[at], name));
  const caption = make(
    "figcaption",
    {},
    make("h3", {}, title),
    make("span", { className: "legend" }, ...keys),
  );
  const card = make("figure", { className: "card" }, caption, ...chart(Object.values(series)));
  const headings = Object.keys(figures[0][1]);
  const rows = figures.map(([name, own]) => [name, headings.map((heading) => own[heading] ?? "")]);
  card.append(make("div", { className: "scrolling" }, table("class", headings, rows)));
  byId("charts").append(card);
}

function presence(tracks) {
  const frames = tracks.reduce((sum, { first, last }) => sum + last - first + 1, 0);
  return {
    tracks: numeral(tracks.length),
    "most at once": numeral(Math.max(...report.inView)),
    "mean length": durationOf(frames / Math.max(tracks.length, 1)),
  };
}

async function showMap(canvas, overlay) {
  const still = report.hasVideo ? await loadImage("still.jpg") : null;
  const draw = async () => {
    const picture = await overlay();
    const painter = Painter.on(canvas);
    painter.image(still, 0.5);
    painter.image(picture);
    for (const place of report.places) painter.place(place, place.name);
  };
  // Thousands of paths take a moment, which can wait until they are looked at.
  new IntersectionObserver((entries, observer) => {
    if (!entries.some(({ isIntersecting }) => isIntersecting)) return;
    observer.disconnect();
    onResize(canvas, draw);
  }).observe(canvas);
}

showHeading();
for (const { name, series, figures } of report.places) chartCard(name, series, figures);
chartCard("In the picture", { tracks: report.inView }, [
  ["all", presence(report.results[0].tracks)],
]);
showMap(byId("heat-map"), () => heatMap);
showMap(byId("path-map"), () => pathMap(0));
if (report.results.length > 1) {
  for (const heading of document.querySelectorAll("main > h2")) {
    heading.append(make("span", { className: "muted" }, ` · ${report.results[0].name}`));
  }
}
player.seek(report.results[0].tracks[0]?.first ?? report.first);
