// The lists of mistakes, doubtful places, events and tracks. A click on an entry goes there.
"use strict";

const PAGE_LENGTH = 50;
const PRINTED_ENTRIES = 6; // as in print.css
const WHOSE = { own: "Only in this result", both: "In both results" };

function summariseMistakes(mistakes) {
  const ofKind = (wanted) => mistakes.filter(({ kind }) => kind === wanted);
  const boxes = (kind) => sum(ofKind(kind).map(({ harm }) => harm));
  return [
    counted(ofKind("switch").length, "switch", "switches"),
    counted(boxes("lost"), "lost box", "lost boxes"),
    counted(boxes("false"), "false box", "false boxes"),
  ].join(" · ");
}

// `filters` name a field of the items, with the words for no choice and perhaps for each value.
const LISTS = [
  HAS_TRUTH && {
    name: "Mistakes",
    items: (result) => report.results[result].mistakes,
    filters: {
      kind: ["All kinds", (kind) => KINDS[kind]],
      cause: ["All causes"],
      ...(IS_COMPARISON && { whose: ["Shared or not", (whose) => WHOSE[whose]] }),
    },
    orders: { "By harm": (a, b) => b.harm - a.harm, "By time": (a, b) => a.first - b.first },
    entry: mistakeEntry,
    summarise: summariseMistakes,
  },
  !HAS_TRUTH && {
    name: "Doubts",
    items: () => report.doubts,
    onlyFirstResult: true,
    filters: { kind: ["All kinds", (kind) => DOUBTS[kind].title] },
    orders: {
      "Most doubtful": (a, b) => b.doubt - a.doubt,
      "By time": (a, b) => a.frame - b.frame,
    },
    entry: doubtEntry,
    summarise: (doubts) => `${counted(doubts.length, "place")} where the tracks may be wrong`,
  },
  report.places.length > 0 && {
    name: "Events",
    items: () => report.events,
    onlyFirstResult: true,
    filters: { place: ["All places"], event: ["All events"], class: ["All classes"] },
    orders: { "By time": (a, b) => a.frame - b.frame },
    entry: eventEntry,
    summarise: (events) => counted(events.length, "event"),
  },
  {
    name: "Tracks",
    items: (result) => report.results[result].tracks,
    filters: { class: ["All classes"] },
    orders: {
      "By time": (a, b) => a.first - b.first,
      "Longest first": (a, b) => b.last - b.first - (a.last - a.first),
      "Shortest first": (a, b) => a.last - a.first - (b.last - b.first),
    },
    entry: trackEntry,
    summarise: (tracks) => counted(tracks.length, "track"),
  },
].filter(Boolean);

const resultsOf = (list) => report.results.slice(0, list.onlyFirstResult ? 1 : undefined);

const lists = {
  open: null,
  items: [], // those that pass the filters, in order
  result: 0,
  buttons: new Map(), // by item, for those that are shown

  show(list) {
    this.open = list;
    LISTS.forEach((other, at) => (byId("tabs").children[at].ariaSelected = other === list));
    const menu = (name, options, least = 2) => {
      const properties = { name, ariaLabel: name, hidden: options.length < least };
      return make("select", { ...properties, onchange: () => this.fill() }, ...options);
    };
    const everything = resultsOf(list).flatMap((_, result) => list.items(result));
    const filters = Object.entries(list.filters).map(([field, [all, word = String]]) => {
      const values = [...new Set(everything.map((item) => item[field]))].filter(Boolean).sort();
      const options = values.map((value) => new Option(word(value), value));
      return menu(field, [new Option(all, ""), ...options], 3);
    });
    const [results, orders] = [
      resultsOf(list).map(({ name }) => name),
      Object.keys(list.orders),
    ].map((names) => names.map((name) => new Option(name)));
    byId("filters").replaceChildren(menu("result", results), ...filters, menu("order", orders));
    this.fill();
  },

  fill(length = PAGE_LENGTH) {
    const [which, ...filters] = byId("filters").children;
    const order = this.open.orders[filters.pop().value];
    const passes = (item) => filters.every(({ name, value }) => !value || item[name] === value);
    this.result = which.selectedIndex;
    this.items = this.open.items(this.result).filter(passes).sort(order);
    byId("list-summary").textContent = this.open.summarise(this.items);
    crops.forgetAll();
    this.buttons.clear();
    byId("list").replaceChildren();
    this.extend(length);
  },

  extend(length) {
    const shown = this.buttons.size;
    byId("list").append(...this.items.slice(shown, shown + length).map((item) => this.row(item)));
    crops.work();
    const left = this.items.length - this.buttons.size;
    if (!left) return;
    const more = make("button", { className: "more" }, `Show more (${numeral(left)} left)`);
    more.onclick = () => {
      more.remove();
      this.extend(PAGE_LENGTH);
    };
    byId("list").append(more);
  },

  row(item) {
    const { words, frame, selection, edit } = this.open.entry(item, this.result);
    const pictures =
      item.before && crops.pair(item, this.result, this.buttons.size < PRINTED_ENTRIES);
    const button = make(
      "button",
      { className: "go" },
      make("span", { className: "words" }, ...words),
      pictures,
    );
    button.onclick = () => {
      player.goTo(frame, { ...selection, item });
      byId("views").scrollIntoView({ block: "nearest" });
    };
    this.buttons.set(item, button);
    const onclick = () => {
      player.seek(frame);
      mending.apply(edit);
    };
    const cure = edit && make("button", { className: "cure", onclick }, describeEdit(edit));
    return make("div", { className: "entry" }, button, cure);
  },

  /** Marks the selected item's entry, and scrolls the list to it. */
  markSelected() {
    document.querySelector("#list [aria-current]")?.removeAttribute("aria-current");
    const row = this.buttons.get(player.selection?.item)?.parentElement;
    if (!row) return;
    row.ariaCurrent = true;
    const list = byId("list");
    list.scrollTop = clamp(
      list.scrollTop,
      row.offsetTop + row.offsetHeight - list.clientHeight,
      row.offsetTop,
    );
  },

  countInTabs() {
    LISTS.forEach((list, at) => {
      const counts = resultsOf(list).map((_, result) => numeral(list.items(result).length));
      byId("tabs").children[at].lastChild.textContent = counts.join(" / ");
    });
  },
};

for (const list of LISTS) {
  const tab = make(
    "button",
    { role: "tab", onclick: () => lists.show(list) },
    list.name,
    make("small"),
  );
  byId("tabs").append(tab);
}
listen("selection", () => lists.markSelected());
listen("edits", () => {
  const { scrollTop } = byId("list");
  lists.countInTabs();
  lists.fill(Math.max(lists.buttons.size, PAGE_LENGTH));
  byId("list").scrollTop = scrollTop;
});
lists.countInTabs();
lists.show(LISTS[0]);
