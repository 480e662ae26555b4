// What the other scripts share. They are plain scripts, since modules do not load from disk.
// Text from users' files enters the page only through `make` and canvases, never as markup.
"use strict";

const [WIDTH, HEIGHT] = report.size;
const FRAMES = report.last - report.first + 1;
const FILES = "report-files/";
const HAS_TRUTH = report.protocol !== null;
const KINDS = { switch: "ID switch", lost: "Lost stretch", false: "False track" };

document.documentElement.style.setProperty("--aspect", WIDTH / HEIGHT);

const byId = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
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

/** Text after a swatch of colour. */
function keyed(tag, colour, text) {
  const element = make(tag, { className: "key" }, text);
  element.style.setProperty("--colour", colour);
  return element;
}

/** Steps of the golden ratio keep nearby IDs far apart in hue, as in the tracked videos. */
const colourOf = (id, alpha = 1) => `hsl(${((id * 0.618034) % 1) * 360} 85% 70% / ${alpha})`;

function clockOf(frame, decimals = 1) {
  const ticks = Math.round(((frame - report.first) / report.fps) * 10 ** decimals);
  const whole = Math.floor(ticks / 10 ** decimals);
  const two = (number) => String(number % 60).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  const start = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes)}`;
  return `${start}:${two(whole)}${decimals ? `.${ticks % 10 ** decimals}` : ""}`;
}

const durationOf = (frames) => `${(frames / report.fps).toFixed(1)} s`;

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

function onResize(element, handler) {
  let width = 0;
  new ResizeObserver(() => {
    if (width !== (width = element.clientWidth)) requestAnimationFrame(handler);
  }).observe(element);
}

function showNotice(text) {
  Object.assign(byId("notice"), { textContent: text, hidden: false });
}
