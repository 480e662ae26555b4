// The report's video.
"use strict";

/** A browser cannot seek in a video from a server that sends only whole files, so that is loaded. */
async function findVideo() {
  const address = `${FILES}video.mp4`;
  if (location.protocol === "file:") return address;
  try {
    const reply = await fetch(address, { headers: { Range: "bytes=0-0" }, cache: "no-store" });
    return reply.status === 200 ? URL.createObjectURL(await reply.blob()) : address;
  } catch {
    return address; // The video element then reports what is wrong.
  }
}

const videoAddress = report.hasVideo ? findVideo() : null;

/** A video that is never shown itself: it is drawn with its boxes, so that the two keep in step. */
class Footage {
  constructor() {
    this.video = make("video", { muted: true, playsInline: true, preload: "auto" });
    this.usable = report.hasVideo;
    this.video.addEventListener("error", () => this.giveUp("is missing or cannot be played here"));
    this.settled = report.hasVideo ? this.until("loadeddata") : Promise.resolve();
    videoAddress?.then((address) => (this.video.src = address));
  }

  giveUp(reason) {
    this.usable = false;
    showNotice(`The video ${reason}, so only the boxes are shown.`);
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
    const time = Math.min((frame - report.first + 0.5) / report.fps, this.video.duration);
    this.video.currentTime = time;
    await this.until("seeked");
    // A wrong picture under the boxes would mislead more than none.
    if (this.video.currentTime < time - 1 / report.fps) this.giveUp("cannot be searched here");
  }
}
