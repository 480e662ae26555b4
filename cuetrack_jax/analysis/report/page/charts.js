// The charts over time and the two maps.
"use strict";

const QUICK_PATHS = 1000;

/** Each series has a value for each of as many equal spans of frames. */
function chart(series) {
  const top = Math.max(1, ...series.flat());
  const viewBox = `0 ${-top} ${series[0].length} ${top}`;
  const picture = svg("svg", { viewBox, preserveAspectRatio: "none" });
  series.forEach((values, at) => {
    const steps = `M0 ${-values[0]}${values.map((value) => `V${-value}h1`).join("")}`;
    const colour = SERIES_COLOURS[at];
    picture.append(svg("path", { d: `${steps}V0H0`, fill: colour, opacity: 0.1 }));
    picture.append(svg("path", { d: steps, fill: "none", stroke: colour }));
  });
  const playhead = make("div", { className: "playhead" });
  const scale = make("span", { className: "top" }, numeral(top));
  const plot = make("div", { className: "chart" }, picture, scale, playhead);
  plot.onclick = (event) => {
    player.seek(report.first + (pointerIn(plot, event)[0] / plot.clientWidth) * FRAMES);
    byId("views").scrollIntoView({ block: "nearest" });
  };
  listen("frame", () => {
    playhead.style.left = `${(100 * (player.frame - report.first + 0.5)) / FRAMES}%`;
  });
  const times = [0, 0.5, 1].map((share) => {
    const frame = report.first + share * FRAMES;
    return make("span", {}, timeOfDay(frame).slice(11) || clockOf(frame, 0));
  });
  return [plot, make("div", { className: "axis" }, ...times)];
}

/** `figures` are pairs of a class and its values by name. */
function chartCard(title, series, figures) {
  const card = make("figure", { className: "card" }, caption(title, Object.keys(series)));
  const withClass = (name) => (figures.length > 1 ? [["class", name]] : []);
  card.append(
    ...chart(Object.values(series)),
    ...figures.map(([name, own]) => figureList([...withClass(name), ...Object.entries(own)])),
  );
  byId("charts").append(card);
}

function presence(tracks) {
  return {
    tracks: numeral(tracks.length),
    "most at once": numeral(Math.max(...report.inView)),
    "mean length": `${(sum(tracks.map(durationOf)) / Math.max(tracks.length, 1)).toFixed(1)} s`,
  };
}

/** Thousands of paths take a moment, which can wait until they are looked at or printed. */
function showMap(canvas, still, overlay) {
  const draw = () => {
    const painter = Painter.on(canvas);
    painter.image(still, 0.5);
    painter.image(overlay());
    painter.places(report.places, ({ name }) => name);
  };
  window.addEventListener("beforeprint", draw);
  new IntersectionObserver((entries, observer) => {
    const isInView = entries.some(({ isIntersecting }) => isIntersecting);
    if (!isInView && fileTracks.size > QUICK_PATHS) return;
    observer.disconnect();
    onResize(canvas, draw);
    listen("edits", draw);
  }).observe(canvas);
}

for (const { name, series, figures } of report.places) chartCard(name, series, figures);
chartCard("In the picture", { tracks: report.inView }, [
  ["all", presence([...fileTracks.values()])],
]);
Promise.all([report.hasVideo ? loadImage("still.jpg") : null, heatMap]).then(([still, heat]) => {
  showMap(byId("heat-map"), still, () => heat);
  showMap(byId("path-map"), still, () => pathMap(0));
});
