// Helpers that know nothing of a report. All are plain scripts, since modules do not load from disk.
// Text from users' files enters the page only through `make` and canvases, never as markup.
"use strict";

const FILES = "report-files/";

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const listen = (name, handler) => document.addEventListener(`report:${name}`, handler);
const announce = (name) => document.dispatchEvent(new Event(`report:${name}`));
const themed = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const numeral = (number) => number.toLocaleString("en");
const counted = (number, one, many = `${one}s`) =>
  `${numeral(number)} ${number === 1 ? one : many}`;

/** An element. Children that are strings become text, and those that are false are left out. */
function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter(Boolean));
  return element;
}

function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

const muted = (...parts) => make("span", { className: "muted" }, parts.filter(Boolean).join(" · "));

/** Text after a swatch of colour. */
function keyed(tag, colour, text) {
  const element = make(tag, { className: "key" }, text);
  element.style.setProperty("--colour", colour);
  return element;
}

/** `rows` are pairs of a name and its cells, which are text or elements. */
function table(corner, headings, rows) {
  const row = ([name, cells]) =>
    make("tr", {}, make("th", {}, name), ...cells.map((cell) => make("td", {}, cell)));
  const top = make("tr", {}, ...[corner, ...headings].map((text) => make("th", {}, text)));
  return make("table", {}, top, ...rows.map(row));
}

/** Named values that wrap onto further lines. */
function figureList(pairs) {
  const item = ([name, value]) => make("div", {}, make("dt", {}, name), make("dd", {}, value));
  return make("dl", { className: "figures" }, ...pairs.map(item));
}

/** Gives a canvas the screen's resolution, and a cleared context that works in CSS pixels. */
function sharpContext(canvas, height = canvas.clientHeight) {
  const [columns, rows] = [canvas.clientWidth, height].map((n) => Math.round(n * devicePixelRatio));
  if (canvas.width !== columns || canvas.height !== rows) {
    Object.assign(canvas, { width: columns, height: rows });
  }
  const context = canvas.getContext("2d");
  context.resetTransform();
  context.clearRect(0, 0, columns, rows);
  context.scale(devicePixelRatio, devicePixelRatio);
  return context;
}

/** Where the pointer is in an element. Unlike `offsetX`, this is not rounded. */
function pointerIn(element, { clientX, clientY }) {
  const { left, top } = element.getBoundingClientRect();
  return [clientX - left, clientY - top];
}

function onResize(element, handler) {
  let width = 0;
  new ResizeObserver(() => {
    if (width !== (width = element.clientWidth)) requestAnimationFrame(handler);
  }).observe(element);
}

function showNotice(text) {
  const notices = byId("notices");
  if ([...notices.children].some(({ textContent }) => textContent === text)) return;
  notices.append(make("p", {}, text));
}

/** Runs one of the report's data scripts, and tells whether it could be read. */
function loadScript(name) {
  return new Promise((resolve) => {
    const script = make("script", { src: FILES + name });
    script.onload = script.onerror = ({ type }) => {
      script.remove();
      resolve(type === "load");
    };
    document.head.append(script);
  });
}

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** What is kept across reloads, in this browser. */
const storage = {
  read(key) {
    try {
      return JSON.parse(localStorage.getItem(`cuetrack:1:${key}`));
    } catch {
      return null;
    }
  },

  write(key, value) {
    try {
      localStorage.setItem(`cuetrack:1:${key}`, JSON.stringify(value));
    } catch {
      showNotice("This browser does not let the page keep changes. Save them before you leave.");
      window.onbeforeunload = (event) => event.preventDefault();
    }
  },
};

const SERIES_COLOURS = ["var(--accent)", "var(--second)"];

/** A chart's title, with a key for each of its series. */
function caption(title, names = []) {
  const keys = names.map((name, at) => keyed("span", SERIES_COLOURS[at], name));
  return make(
    "figcaption",
    {},
    make("h3", {}, title),
    make("span", { className: "legend" }, ...keys),
  );
}
