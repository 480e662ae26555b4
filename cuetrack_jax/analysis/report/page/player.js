// The current frame and selection. A change is announced as "frame" or as "selection".
"use strict";

/** A video that is never shown itself: it is drawn with its boxes, so that the two keep in step. */
class Footage {
  constructor() {
    this.video = make("video", { muted: true, playsInline: true, preload: "auto" });
    this.usable = report.hasVideo;
    this.video.addEventListener("error", () => {
      this.usable = false;
      showNotice("The video is missing or cannot be played here, so only the boxes are shown.");
    });
    this.settled = report.hasVideo ? this.until("loadeddata") : Promise.resolve();
    if (report.hasVideo) this.video.src = `${FILES}video.mp4`;
  }

  get picture() {
    return this.usable && this.video.readyState >= HTMLMediaElement.HAVE_CURRENT_DATA
      ? this.video
      : null;
  }

  until(event) {
    return new Promise((resolve) => {
      const over = new AbortController();
      for (const name of [event, "error"]) {
        this.video.addEventListener(name, () => resolve(over.abort()), { signal: over.signal });
      }
    });
  }

  async seek(frame) {
    await this.settled;
    if (!this.usable) return;
    this.video.currentTime = (frame - report.first + 0.5) / report.fps;
    await this.until("seeked");
  }
}

const player = {
  frame: report.first,
  shown: report.first, // the frame that the footage is at
  selection: null, // { result, track, object }, of which the IDs may be null
  footage: new Footage(),
  playing: null, // a token of the current stretch of playing
  seeking: false,

  /** While the video seeks, further wishes only move the goal. */
  async seek(frame) {
    this.pause();
    this.frame = clamp(Math.round(frame), report.first, report.last);
    announce("frame");
    if (this.seeking) return;
    this.seeking = true;
    let goal;
    do {
      await this.footage.seek((goal = this.frame));
      this.shown = goal;
      await views.draw();
    } while (goal !== this.frame && !this.playing);
    this.seeking = false;
  },

  goTo(frame, selection) {
    this.selection = selection;
    announce("selection");
    return this.seek(frame);
  },

  async play() {
    if (this.frame >= report.last) await this.seek(report.first);
    const token = (this.playing = {});
    byId("play").textContent = "Pause";
    const reach = (frame) => {
      if (this.playing !== token) return false;
      this.frame = this.shown = Math.min(frame, report.last);
      loadAhead(frame);
      announce("frame");
      views.draw();
      if (frame >= report.last) this.pause();
      return this.playing === token;
    };
    if (this.footage.usable) this.followVideo(reach);
    else this.followClock(reach);
  },

  followVideo(reach) {
    const { video } = this.footage;
    const onFrame = (_, { mediaTime }) => {
      if (reach(report.first + Math.round(mediaTime * report.fps)))
        video.requestVideoFrameCallback(onFrame);
    };
    video.onended = () => this.playing && this.seek(report.last);
    video.requestVideoFrameCallback(onFrame);
    video.play().catch(() => {}); // It is refused when a pause comes first.
  },

  followClock(reach) {
    let position = this.frame;
    let before = performance.now();
    const onTick = () => {
      const now = performance.now();
      position += ((now - before) / 1000) * report.fps * byId("speed").value;
      before = now;
      if (reach(Math.floor(position))) requestAnimationFrame(onTick);
    };
    requestAnimationFrame(onTick);
  },

  pause() {
    this.playing = null;
    this.footage.video.pause();
    byId("play").textContent = "Play";
  },

  /** The video may run on a little after a pause, so it is put back. */
  toggle() {
    return this.playing ? this.seek(this.frame) : this.play();
  },
};

for (const input of [byId("seek"), byId("frame")]) {
  Object.assign(input, { min: report.first, max: report.last });
}
byId("seek").oninput = byId("frame").onchange = ({ target }) => player.seek(Number(target.value));
byId("play").onclick = () => player.toggle();
byId("back").onclick = () => player.seek(player.frame - 1);
byId("ahead").onclick = () => player.seek(player.frame + 1);
byId("speed").onchange = ({ target }) => (player.footage.video.playbackRate = Number(target.value));

listen("frame", () => {
  byId("seek").value = byId("frame").value = player.frame;
  byId("clock").textContent = `${clockOf(player.frame)} / ${clockOf(report.last + 1)}`;
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (target.matches("input, select, textarea") || event.altKey || event.metaKey || event.ctrlKey)
    return;
  const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (step) player.seek(player.frame + step * (event.shiftKey ? Math.ceil(report.fps) : 1));
  else if (key === " " && !target.matches("button")) player.toggle();
  else return;
  event.preventDefault();
});
