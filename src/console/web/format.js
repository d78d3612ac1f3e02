// Numbers, times and paths as people read them.
import { h } from "./dom.js";

export const count = number => Math.round(number).toLocaleString("en-US");
export const plural = (number, noun, nouns = `${noun}s`) => `${count(number)} ${number === 1 ? noun : nouns}`;
export const clock = ms => new Date(ms).toLocaleTimeString("en-GB");
const zone = ms => new Intl.DateTimeFormat("en-US", { timeZoneName: "longOffset" }).formatToParts(ms).at(-1).value;
export const date = ms => `${new Date(ms).toLocaleString("sv-SE")} ${zone(ms).replace("GMT", "UTC")}`;

const short = number => Number(number.toPrecision(3)).toLocaleString("en-US");

export const rate = perSecond => perSecond < 10 ? String(Number(perSecond.toFixed(1))) : count(perSecond);

export function size(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(bytes || 1) / 10));
  return power ? `${short(bytes / 1024 ** power)} ${["KiB", "MiB", "GiB"][power - 1]}` : plural(bytes, "byte");
}

/** Null stands for one that would give away the length of something hidden. */
export const byteRate = perSecond => perSecond === null ? "?" : size(Math.round(perSecond));

export function latency(us) {
  return us < 1e3 ? `${short(us)} µs` : us < 1e6 ? `${short(us / 1e3)} ms` : `${short(us / 1e6)} s`;
}

export function duration(ms) {
  const seconds = Math.floor(ms / 1000), minutes = Math.floor(seconds / 60), hours = Math.floor(minutes / 60);
  if (minutes < 1) {
    return seconds < 1 ? `${Math.max(0, Math.round(ms))} ms` : `${seconds} s`;
  }
  if (hours < 1) {
    return `${minutes} min ${seconds % 60} s`;
  }
  return hours < 24 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

export const reachOf = ({ time, further, furtherTime }) =>
  `This server's history reaches back to ${date(time)}${further ? `, and that of server ${further} to ${date(furtherTime)}` : ""}.`;

export const nameOf = path => path.slice(path.lastIndexOf("/") + 1);
export const parentOf = path => path.slice(0, path.lastIndexOf("/")) || "/";
export const childOf = (path, name) => `${path === "/" ? "" : path}/${name}`;
/** The root first, and the path itself last. */
export const lineageOf = path => parentOf(path) === "/" ? [...new Set(["/", path])] : [...lineageOf(parentOf(path)), path];

const encode = path => encodeURIComponent(path).replaceAll("%2F", "/");
export const nodeUrl = path => `#tree${encode(path)}`;
export const loadUrl = path => `#load${encode(path)}`;
/** The moment is a zxid, a time in ISO's form, or empty. */
export const pastUrl = (moment, path) => `#past/${moment}${encode(path)}`;
export const crumbs = (path, urlOf) => lineageOf(path).map((step, at) =>
  [at > 1 && h("span.dim", "/"), h("a.name", { href: urlOf(step) }, nameOf(step) || "/")]);
export const nodeLink = (path, text = path) => h("a.name.mono", { href: nodeUrl(path) }, text);
export const sessionLink = id => h("a.mono", { href: `#sessions/${id}` }, id);
