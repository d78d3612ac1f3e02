// A node's bytes as text, JSON or hex, and back.
import { h } from "./dom.js";

const HEX_BYTES_MAX = 64 * 1024, COLOURED_TOKENS_MAX = 20000, INDENT_LEVELS_MAX = 40;
const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\[\s*\]|\{\s*\}|[{}[\],:]|[^\s{}[\],:"]+/g;

export const fromBase64 = text => Uint8Array.from(atob(text), character => character.charCodeAt(0));
export const toBase64 = bytes => btoa(Array.from(bytes, byte => String.fromCharCode(byte)).join(""));

/** Null unless the bytes are UTF-8 with no control characters but tabs and line ends. */
export function asText(bytes) {
  const text = new TextDecoder("utf-8", { ignoreBOM: true }).decode(bytes);
  return /[\0-\x08\x0b\x0c\x0e-\x1f\x7f\ufffd]/.test(text) ? null : text;
}

function isJson(text) {
  try {
    return typeof JSON.parse(text) === "object" && text.trim() !== "null";
  } catch {
    return false;
  }
}

/** The formats that suit these bytes, the best first. */
export function formatsOf(bytes) {
  const text = asText(bytes);
  return text === null ? ["Hex", "Text"] : isJson(text) ? ["JSON", "Text", "Hex"] : ["Text", "Hex"];
}

/** Lays out the tokens as they were written. Parsing would round long numbers and drop repeated keys. */
function showJson(text) {
  const tokens = text.match(JSON_TOKEN);
  let depth = 0;
  const newline = () => `\n${"  ".repeat(Math.min(depth, INDENT_LEVELS_MAX))}`;
  const pieces = tokens.map((token, at) => {
    switch (token) {
      case "{": case "[": depth++; return token + newline();
      case "}": case "]": depth--; return newline() + token;
      case ",": return token + newline();
      case ":": return ": ";
    }
    const kind = tokens[at + 1] === ":" ? "key" : token.startsWith('"') ? "string" : "literal";
    return tokens.length > COLOURED_TOKENS_MAX ? token : h(`span.json-${kind}`, token);
  });
  return tokens.length > COLOURED_TOKENS_MAX ? pieces.join("") : pieces;
}

const hexOf = bytes => Array.from(bytes, byte => byte.toString(16).padStart(2, "0")).join(" ");
const linesOf = bytes => Array.from({ length: Math.ceil(bytes.length / 16) }, (_, at) => bytes.subarray(at * 16, at * 16 + 16));

function showHex(bytes) {
  const lines = linesOf(bytes.subarray(0, HEX_BYTES_MAX)).map((line, at) => {
    const letters = String.fromCharCode(...line.map(byte => byte >= 32 && byte < 127 ? byte : 46));
    return `${(at * 16).toString(16).padStart(8, "0")}  ${hexOf(line).padEnd(47)}  ${letters}`;
  });
  return [h("span.hex", lines.join("\n")), bytes.length > HEX_BYTES_MAX && h("span.dim", "\nOnly the first 64 KiB are shown.")];
}

export function show(bytes, format) {
  const text = new TextDecoder().decode(bytes);
  return format === "Hex" ? showHex(bytes) : format === "JSON" ? showJson(text) : text;
}

function parseHex(text) {
  const digits = text.replace(/\s/g, "");
  if (/[^0-9a-f]/i.test(digits) || digits.length % 2) {
    throw new Error("Hex takes pairs of the digits 0 to 9 and a to f.");
  }
  return Uint8Array.from(digits.match(/../g) ?? [], pair => parseInt(pair, 16));
}

/** {format, text, lineEnd}, from which bytesOf gives the same bytes. It is in hex if a text area would alter them. */
export function editable(bytes, format = "Text") {
  const text = format === "Hex" ? null : asText(bytes);
  // A text area turns every line end into a line feed.
  const lineEnd = text?.includes("\r") ? "\r\n" : "\n";
  const plain = text?.replace(/\r\n?/g, "\n");
  if (text === null || plain.replaceAll("\n", lineEnd) !== text) {
    return { format: "Hex", text: linesOf(bytes).map(hexOf).join("\n"), lineEnd };
  }
  return { format: "Text", text: plain, lineEnd };
}

export function bytesOf({ format, text, lineEnd }) {
  return format === "Hex" ? parseHex(text) : new TextEncoder().encode(text.replaceAll("\n", lineEnd));
}
