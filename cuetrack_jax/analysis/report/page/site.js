// What was drawn, as options for the commands and as a site file.
"use strict";

/** For a POSIX shell. */
const quoted = (text) =>
  /^[\w-][\w=,.-]*$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

/** Only a site file can hold regions to ignore, or a choice of classes. */
function showOptions() {
  const { places } = sketch;
  const needsSite = places.some(({ kind }) => kind === "ignore") || "classes" in report.site.entry;
  const option = ({ name, kind, points }) => {
    const joint = name.startsWith("-") ? "=" : " "; // or it would be taken for an option
    return `--${kind}${joint}${quoted(`${name}=${points.flat().join(",")}`)}`;
  };
  const counting = needsSite
    ? ["--site site.toml"]
    : [...places.map(option), ...report.options.counting.map(quoted)];
  byId("options").value = [...counting, ...report.options.reading.map(quoted)].join(" ");
  byId("options-hint").textContent = needsSite
    ? "Save the site file, and give these options to cuetrack count or report."
    : "Give these options to cuetrack count or report. Or save a site file, for --site.";
  byId("copy").textContent = "Copy";
}

/** A camera's entry in the site file, with these places instead of its own. */
function siteEntry(settings, places) {
  const ofKind = (wanted) => places.filter(({ kind }) => kind === wanted);
  const named = (kind) =>
    Object.fromEntries(ofKind(kind).map(({ name, points }) => [name, points]));
  const ignore = ofKind("ignore").map(({ points }) => points);
  return { ...settings, ignore, lines: named("line"), zones: named("zone") };
}

/** JSON's numbers, lists and strings are TOML's too, but for one character. */
const tomlValue = (value) =>
  Array.isArray(value)
    ? `[${value.map(tomlValue).join(", ")}]`
    : JSON.stringify(value.toWellFormed?.() ?? value).replaceAll("\x7f", "\\u007f");

function tomlCamera([name, { lines = {}, zones = {}, ...settings }]) {
  const heading = `cameras.${tomlValue(name)}`;
  const own = Object.entries(settings).filter(([, value]) => value.length !== 0);
  const places = Object.entries({ lines, zones }).filter(([, all]) => Object.keys(all).length);
  const place = ([key, points]) => `${tomlValue(key)} = ${tomlValue(points)}`;
  return [
    [`[${heading}]`, ...own.map(([key, value]) => `${key} = ${tomlValue(value)}`)],
    ...places.map(([kind, all]) => [`[${heading}.${kind}]`, ...Object.entries(all).map(place)]),
  ].map((rows) => rows.join("\n"));
}

/** With the cameras of the site file that was given, and those drawn on the report's other pages. */
function siteFile() {
  const { camera, entry, others } = report.site;
  const cameras = new Map(others);
  for (const [name, places] of Object.entries(storedPlaces())) {
    cameras.set(name, siteEntry(cameras.get(name), places));
  }
  cameras.set(camera, siteEntry(entry, sketch.places));
  return `${["version = 1", ...[...cameras].flatMap(tomlCamera)].join("\n\n")}\n`;
}

byId("save-site").onclick = () => download("site.toml", siteFile());
byId("copy").onclick = async () => {
  byId("options").select();
  if (!navigator.clipboard) return; // as over plain HTTP; the text is then at least selected
  await navigator.clipboard.writeText(byId("options").value);
  byId("copy").textContent = "Copied";
};
listen("places", showOptions);
showOptions();
