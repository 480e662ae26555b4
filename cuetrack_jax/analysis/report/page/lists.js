// The lists of mistakes, events and tracks. A click on an entry goes there.
"use strict";

const PAGE_LENGTH = 50;
const CAUSES = {
  "missed detection": "No box was near the object.",
  overlap: "The object overlapped another, or was hidden.",
  jump: "A box moved far from one frame to the next.",
  "loose box": "A box was near, but overlapped the true one by less than half.",
  "wrong class": "A box fitted, but had another class.",
  duplicate: "Two tracks were on one object.",
  "false detection": "No labelled object was near the box.",
  "out of view": "The object was away and came back.",
  "new track": "One track ended, and another took over at once.",
};
const VERBS = {
  forward: "goes forward over",
  backward: "goes backward over",
  enter: "enters",
  exit: "leaves",
};

const muted = (...parts) => make("span", { className: "muted" }, parts.filter(Boolean).join(" · "));
const trackName = ({ id, class: name }) => (HAS_CLASSES && name ? `${name} ${id}` : `Track ${id}`);

function isWhole({ track, first, last }, result) {
  const whole = tracksById[result].get(track);
  return whole?.first === first && whole?.last === last;
}

function mistakeEntry(mistake, result) {
  const { kind, first, harm, cause, object, track, old_track: oldTrack } = mistake;
  const who = {
    switch: `Object ${object}: track ${oldTrack} → ${track}`,
    lost: `Object ${object}${oldTrack === null ? "" : `, from track ${oldTrack}`}`,
    false: `${isWhole(mistake, result) ? "All" : "Part"} of track ${track}`,
  }[kind];
  const words = [
    keyed("b", `var(--${kind})`, KINDS[kind]),
    make("span", {}, who),
    make("span", { title: CAUSES[cause] }, `Likely: ${cause}`),
    muted(clockOf(first), `harm ${counted(harm, "box", "boxes")}`),
  ];
  const pictures = ["before", "after"].map((moment) => crops.make(mistake, moment, result));
  const extra = make("span", { className: "crops" }, ...pictures);
  return { words, extra, frame: first, selection: { result, track: track ?? oldTrack, object } };
}

function eventEntry(event) {
  const { frame, id, place, how, seconds, speed } = event;
  const remarks = [
    { hidden: "while hidden", appeared: "first seen inside", vanished: "last seen inside" }[how],
    seconds !== null && `after ${seconds} s`,
    speed !== null && `${speed} m/s`,
  ];
  const title = keyed("span", colourOf(id), `${trackName(event)} ${VERBS[event.event]} `);
  title.append(make("b", {}, place));
  const words = [make("div", {}, title), muted(...remarks)];
  return { words, extra: muted(clockOf(frame)), frame, selection: { result: 0, track: id } };
}

function trackEntry(track, result) {
  const { id, first, last, gaps } = track;
  const words = [
    keyed("b", colourOf(id), trackName(track)),
    muted(durationOf(last - first + 1), gaps.length > 0 && counted(gaps.length, "gap")),
  ];
  const extra = muted(`${clockOf(first)} – ${clockOf(last)}`);
  return { words, extra, frame: first, selection: { result, track: id } };
}

function summariseMistakes(mistakes) {
  const {
    switch: switches = [],
    lost = [],
    false: wrong = [],
  } = Object.groupBy(mistakes, ({ kind }) => kind);
  const boxes = (list) => list.reduce((sum, { harm }) => sum + harm, 0);
  return [
    counted(switches.length, "switch", "switches"),
    counted(boxes(lost), "lost box", "lost boxes"),
    counted(boxes(wrong), "false box", "false boxes"),
  ].join(" · ");
}

// `filters` name a field of the items, with the words for no choice.
const LISTS = [
  HAS_TRUTH && {
    name: "Mistakes",
    items: (result) => report.results[result].mistakes,
    filters: { kind: "All kinds", cause: "All causes" },
    orders: { "By harm": (a, b) => b.harm - a.harm, "By time": (a, b) => a.first - b.first },
    entry: mistakeEntry,
    summarise: summariseMistakes,
  },
  report.places.length > 0 && {
    name: "Events",
    items: () => report.events,
    onlyFirstResult: true,
    filters: {
      place: "All places",
      event: "All events",
      ...(HAS_CLASSES && { class: "All classes" }),
    },
    orders: { "By time": (a, b) => a.frame - b.frame },
    entry: eventEntry,
    summarise: (events) => counted(events.length, "event"),
  },
  {
    name: "Tracks",
    items: (result) => report.results[result].tracks,
    filters: HAS_CLASSES ? { class: "All classes" } : {},
    orders: {
      "By time": (a, b) => a.first - b.first,
      "Longest first": (a, b) => b.last - b.first - (a.last - a.first),
      "Shortest first": (a, b) => a.last - a.first - (b.last - b.first),
    },
    entry: trackEntry,
    summarise: (tracks) => counted(tracks.length, "track"),
  },
].filter(Boolean);

function openList(list) {
  LISTS.forEach((other, at) => (byId("tabs").children[at].ariaSelected = other === list));
  const menu = (name, options) => {
    const select = make("select", { name, ariaLabel: name, onchange: fill }, ...options);
    select.hidden = options.length < 2;
    return select;
  };
  const results = list.onlyFirstResult ? report.results.slice(0, 1) : report.results;
  const everything = results.flatMap((_, result) => list.items(result));
  const filters = Object.entries(list.filters).map(([field, all]) => {
    const values = [...new Set(everything.map((item) => item[field]))].filter(Boolean).sort();
    const options = values.map(
      (value) => new Option(field === "kind" ? KINDS[value] : value, value),
    );
    return menu(field, [new Option(all, ""), ...options]);
  });
  const which = menu(
    "result",
    results.map(({ name }) => new Option(name)),
  );
  const order = menu(
    "order",
    Object.keys(list.orders).map((name) => new Option(name)),
  );
  byId("filters").replaceChildren(which, ...filters, order);

  function fill() {
    const wishes = filters.filter(({ value }) => value).map(({ name, value }) => [name, value]);
    const items = list
      .items(which.selectedIndex)
      .filter((item) => wishes.every(([field, value]) => item[field] === value));
    byId("list-summary").textContent = list.summarise(items);
    crops.forgetAll();
    byId("list").replaceChildren();
    showFrom(0, items.sort(list.orders[order.value]), (item) =>
      list.entry(item, which.selectedIndex),
    );
  }
  fill();
}

function showFrom(start, items, describe) {
  const end = start + PAGE_LENGTH;
  byId("list").append(...items.slice(start, end).map(describe).map(entryButton));
  if (end >= items.length) return;
  const more = make(
    "button",
    { className: "more" },
    `Show more (${numeral(items.length - end)} left)`,
  );
  more.onclick = () => {
    more.remove();
    showFrom(end, items, describe);
  };
  byId("list").append(more);
}

function entryButton({ words, extra, frame, selection }) {
  const button = make("button", {}, make("span", { className: "words" }, ...words), extra);
  button.onclick = () => {
    player.goTo(frame, selection);
    button.ariaCurrent = true;
    byId("views").scrollIntoView({ block: "nearest" });
  };
  return button;
}

listen("selection", () =>
  document.querySelector("#list [aria-current]")?.removeAttribute("aria-current"),
);
for (const list of LISTS) {
  const total = make("small", {}, numeral(list.items(0).length));
  byId("tabs").append(
    make("button", { role: "tab", onclick: () => openList(list) }, list.name, total),
  );
}
openList(LISTS[0]);
