// The report's constants, colours and clock.
"use strict";

const [WIDTH, HEIGHT] = report.size;
const FRAMES = report.last - report.first + 1;
const HAS_TRUTH = report.protocol !== null;
const IS_COMPARISON = report.results.length > 1;
const KINDS = { switch: "ID switch", lost: "Lost stretch", false: "False track" };
const LEAST_GAP = 0.2 * report.fps; // frames; shorter absences are not shown

document.documentElement.style.setProperty("--aspect", WIDTH / HEIGHT);

/** Steps of the golden ratio keep nearby IDs far apart in hue, as in the tracked videos. */
const colourOf = (id, alpha = 1) => `hsl(${((id * 0.618034) % 1) * 360} 85% 70% / ${alpha})`;

/** A track's absences, each from its first frame to the one in which the track is back. */
function gapsOf({ runs }) {
  const gaps = runs.slice(1).map(([back], at) => [runs[at][1] + 1, back]);
  return gaps.filter(([from, to]) => to - from >= LEAST_GAP);
}

/** Looks `value` up in one column of `report.times`, and reads the other. */
function interpolateTimes(value, from, to) {
  const { times } = report;
  const before = times.findLastIndex((pair) => pair[from] <= value);
  const [low, high] = times.slice(clamp(before, 0, times.length - 2));
  return low[to] + ((value - low[from]) / (high[from] - low[from] || 1)) * (high[to] - low[to]);
}

const secondsOf = (frame) => interpolateTimes(frame, 0, 1);
const frameOf = (seconds) => interpolateTimes(seconds, 1, 0);
const durationOf = ({ first, last }) => secondsOf(last + 1) - secondsOf(first);

function formatSeconds(seconds, decimals = 1) {
  const ticks = Math.round(seconds * 10 ** decimals);
  const whole = Math.floor(ticks / 10 ** decimals);
  const two = (number) => String(number % 60).padStart(2, "0");
  const minutes = Math.floor(whole / 60);
  const start = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes)}`;
  return `${start}:${two(whole)}${decimals ? `.${ticks % 10 ** decimals}` : ""}`;
}

const clockOf = (frame, decimals = 1) => formatSeconds(secondsOf(frame), decimals);

/** The date and time on the camera's own clock, or "" if that is not known. */
function timeOfDay(frame) {
  const seconds = secondsOf(frame);
  const setting = report.clock.findLast(([time]) => time <= seconds + 1e-3) ?? report.clock[0];
  if (!setting) return "";
  const [time, reading] = setting;
  return new Date(1000 * (reading + seconds - time)).toISOString().slice(0, 19).replace("T", " ");
}
