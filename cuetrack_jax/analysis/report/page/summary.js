// The heading and the scores. As the last script, it starts the player.
"use strict";

const PERCENTAGES = ["HOTA", "MOTA", "IDF1"]; // more is better
const FAULT_COUNTS = ["IDSW", "FN", "FP"];

function showHeading() {
  const title = report.results.map(({ name }) => name).join(" and ");
  byId("title").textContent = title;
  document.title = `${title} · Tracking report`;
  const tracks = report.results.map((result) => numeral(result.tracks.length)).join(" / ");
  byId("facts").textContent = [
    `${tracks} ${tracks === "1" ? "track" : "tracks"}`,
    `${counted(FRAMES, "frame")} at ${Number(report.fps.toFixed(2))} a second`,
    report.hasVideo ? `${WIDTH} × ${HEIGHT}` : "no video",
  ].join(" · ");
}

/** Of two results, the better is marked, unless the two read the same. */
function scoreCell(name, result) {
  const isShare = PERCENTAGES.includes(name);
  const values = report.results.map(({ scores }) => Number(scores[name].toFixed(1)));
  const text = isShare ? values[result].toFixed(1) : numeral(values[result]);
  const lead = (values[result] - values[1 - result]) * (isShare ? 1 : -1);
  return lead > 0 ? make("mark", { className: "better" }, text) : text;
}

function showScores() {
  const names = [...PERCENTAGES, ...FAULT_COUNTS];
  const rows = report.results.map(({ name }, result) => [
    name,
    names.map((one) => scoreCell(one, result)),
  ]);
  const rules = report.protocol === "classes" ? "By class" : `${report.protocol} rules`;
  byId("scores").prepend(make("div", { className: "scrolling" }, table(rules, names, rows)));
  byId("scores").hidden = false;
}

showHeading();
listen("edits", showHeading);
if (HAS_TRUTH) showScores();
byId("about").textContent = report.about;
byId("overview").hidden = !report.hasOverview;
if (report.totals) byId("totals").append(totalsSection(report.totals, "h2"));
report.notes.forEach(showNotice);
for (const heading of IS_COMPARISON ? document.querySelectorAll("main > h2, #totals h2") : []) {
  heading.append(" ", muted(report.results[0].name));
}
sketch.refresh();
player.seek(report.results[0].tracks[0]?.first ?? report.first);
