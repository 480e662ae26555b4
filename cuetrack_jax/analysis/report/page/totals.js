// A source's totals by interval, its movements and its time of day; see intervals.py for the data.
"use strict";

const ALL_CLASSES = "";

const ofClass = (rows, name) => rows.filter((row) => name === ALL_CLASSES || row.class === name);
const addedUp = (lists, length) =>
  Array.from({ length }, (_, at) => sum(lists.map((list) => list[at] ?? 0)));

function lengthInWords(seconds) {
  const units = { day: 86400, hour: 3600, minute: 60, second: 1 };
  const [unit, size] = Object.entries(units).find(([, one]) => seconds % one === 0);
  return seconds === size ? unit : `${seconds / size} ${unit}s`;
}

/** Bars side by side for each label. What was not observed is grey, as tall as its share. */
function barChart(labels, series, observed) {
  const top = Math.max(
    1,
    ...Object.values(series).map((values) => values.reduce((a, b) => Math.max(a, b), 0)),
  );
  const picture = svg("svg", {
    viewBox: `0 ${-top} ${labels.length} ${top}`,
    preserveAspectRatio: "none",
  });
  const bars = (parts, fill) =>
    picture.append(svg("path", { d: parts.join(""), fill, class: "bars" }));
  const unseen = observed.map((share, at) =>
    share < 1 ? `M${at} ${-top}h1v${top * (1 - share)}h-1` : "",
  );
  bars(unseen, "var(--rule)");
  const width = 0.84 / Object.keys(series).length;
  Object.values(series).forEach((values, which) => {
    const bar = (value, at) =>
      value ? `M${at + 0.08 + which * width} 0V${-value}h${width}V0` : "";
    bars(values.map(bar), SERIES_COLOURS[which]);
  });
  const rounded = (value) => numeral(Number(value.toFixed(1)));
  const reading = make("span", { className: "reading" });
  const scale = make("span", { className: "top" }, rounded(top));
  const plot = make("div", { className: "chart" }, picture, scale, reading);
  plot.onpointermove = plot.onpointerdown = (event) => {
    const share = pointerIn(plot, event)[0] / plot.clientWidth;
    const at = clamp(Math.floor(share * labels.length), 0, labels.length - 1);
    const values = Object.entries(series).map(([name, own]) => `${name} ${rounded(own[at])}`);
    reading.textContent = `${labels[at]}: ${observed[at] ? values.join(", ") : "not observed"}`;
  };
  const ends = [...new Set([0, Math.floor(labels.length / 2), labels.length - 1])];
  return [
    plot,
    make("div", { className: "axis" }, ...ends.map((at) => make("span", {}, labels[at]))),
  ];
}

/** By the name of each of the place's events: the sum of `field` over the chosen classes. */
function seriesOf(place, className, field, length) {
  const rows = ofClass(place.rows, className);
  const ofEvent = (event) => rows.filter((row) => row.event === event).map((row) => row[field]);
  return Object.fromEntries(place.events.map((event) => [event, addedUp(ofEvent(event), length)]));
}

function intervalCard({ starts, observed, every }, place, className) {
  const series = seriesOf(place, className, "counts", starts.length);
  const card = make("figure", { className: "card" }, caption(place.name, place.events));
  const totals = Object.entries(series).map(([event, counts]) => [event, numeral(sum(counts))]);
  const both = addedUp(Object.values(series), starts.length);
  const busiest = both.reduce((best, count, at) => (count > both[best] ? at : best), 0);
  if (both[busiest]) totals.push([`busiest ${lengthInWords(every)}`, starts[busiest]]);
  card.append(...barChart(starts, series, observed), figureList(totals));
  return card;
}

function hourCard({ hours }, place, className) {
  const series = seriesOf(place, className, "byHour", hours.length);
  for (const event in series)
    series[event] = series[event].map((count, at) => count / (hours[at] || 1));
  const labels = hours.map((_, hour) => `${String(hour).padStart(2, "0")}:00`);
  const chart = barChart(labels, series, hours.map(Math.sign));
  return make("figure", { className: "card" }, caption(place.name, place.events), ...chart);
}

function movementsCard({ places, movements }, className) {
  const rows = ofClass(movements, className);
  const names = (end) =>
    places.map(({ name }) => name).filter((name) => rows.some((row) => row[end] === name));
  const cell = (origin, destination) => {
    const own = rows.filter((row) => row.origin === origin && row.destination === destination);
    const count = sum(own.flatMap(({ counts }) => counts));
    if (!count) return muted("–");
    const seconds = sum(own.map((row) => row.seconds)) / count;
    return make(
      "span",
      {},
      numeral(count),
      make("small", { className: "muted" }, ` (${seconds.toFixed(1)} s)`),
    );
  };
  const destinations = names("destination");
  const matrix = names("origin").map((origin) => [
    origin,
    destinations.map((one) => cell(origin, one)),
  ]);
  return make(
    "figure",
    { className: "card movements" },
    make(
      "figcaption",
      {},
      make("h3", {}, "Movements"),
      muted("How many, and their mean travel time"),
    ),
    make("div", { className: "scrolling" }, table("from \\ to", destinations, matrix)),
  );
}

/** A month has thousands of rows, so they are made when it is opened. */
function intervalTable({ starts, observed, places, movements }, className) {
  const ways = Map.groupBy(
    ofClass(movements, className),
    (row) => `${row.origin} → ${row.destination}`,
  );
  const columns = [
    ...places.flatMap((place) =>
      Object.entries(seriesOf(place, className, "counts", starts.length)).map(([event, counts]) => [
        `${place.name} ${event}`,
        counts,
      ]),
    ),
    ...[...ways].map(([way, rows]) => [
      way,
      addedUp(
        rows.map(({ counts }) => counts),
        starts.length,
      ),
    ]),
  ];
  const row = (start, at) => [
    start,
    [
      muted(`${Math.ceil(100 * observed[at])}%`),
      ...columns.map(([, counts]) => (observed[at] ? numeral(counts[at]) : "")),
    ],
  ];
  const details = make(
    "details",
    { className: "card intervals" },
    make("summary", {}, "Every interval, as a table"),
  );
  details.ontoggle = () => {
    const headings = ["observed", ...columns.map(([name]) => name)];
    details.append(
      make("div", { className: "scrolling" }, table("start", headings, starts.map(row))),
    );
    details.ontoggle = null;
  };
  return details;
}

/** `tag` is that of its headings. */
function totalsSection(source, tag) {
  const { classes, places, every, hours, observed } = source;
  const options = [
    new Option("All classes", ALL_CLASSES),
    ...classes.map((name) => new Option(name)),
  ];
  const choice = make("select", { ariaLabel: "Class", hidden: classes.length < 2 }, ...options);
  const body = make("div");
  const cards = (...all) => make("div", { className: "cards" }, ...all);
  choice.onchange = () => {
    const { value } = choice;
    const hasMovements = ofClass(source.movements, value).length > 0;
    body.replaceChildren(
      cards(
        ...places.map((place) => intervalCard(source, place, value)),
        hasMovements && movementsCard(source, value),
      ),
      intervalTable(source, value),
    );
    if (!hours) return;
    body.append(
      make(
        "div",
        { className: "row heading" },
        make(tag, {}, "Time of day"),
        muted("Mean for an observed hour"),
      ),
      cards(...places.map((place) => hourCard(source, place, value))),
    );
  };
  choice.onchange();
  const grey = observed.some((share) => share < 1) && keyed("span", "var(--rule)", "not observed");
  const title = make(tag, {}, `Totals for each ${lengthInWords(every)}`);
  const heading = make(
    "div",
    { className: "row heading" },
    title,
    make("span", { className: "legend" }, grey),
    choice,
  );
  return make("section", { className: "totals" }, heading, body);
}
