// The current frame and selection. A change is announced as "frame" or as "selection".
"use strict";

const player = {
  frame: report.first,
  shown: report.first, // the frame that the footage is at
  // { result } and any of: the IDs `track`, `other` and `object`, and the list's `item`
  selection: null,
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

  select(selection) {
    this.selection = selection;
    announce("selection");
  },

  goTo(frame, selection) {
    const arrival = this.seek(frame);
    this.select(selection);
    return arrival;
  },

  /** With `asSecond`, the selected track stays, and this one is the other of the pair. */
  choose(result, track, asSecond) {
    const first = asSecond && this.selection?.result === result ? this.selection.track : null;
    this.select(
      tracksById[result].has(first) ? { result, track: first, other: track } : { result, track },
    );
  },

  stepSeconds(seconds) {
    const goal = Math.round(frameOf(secondsOf(this.frame) + seconds));
    return this.seek(goal === this.frame ? goal + Math.sign(seconds) : goal);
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
      position += ((now - before) / 1000) * report.fps * Number(byId("speed").value);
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
  byId("time-of-day").textContent = timeOfDay(player.frame);
});
