// Numbers, sizes and times as people read them.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const dateAndTime = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" });

/** @param {number} value */
export function count(value) {
  return whole.format(value);
}

/** @param {number} value @param {string} one @param {string} [many] */
export function counted(value, one, many = `${one}s`) {
  return `${count(value)} ${value === 1 ? one : many}`;
}

/** @param {number} value */
export function brief(value) {
  return compact.format(value < 100 ? Math.round(value * 10) / 10 : value);
}

/** @param {number} value */
export function bytes(value) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = Math.min(Math.max(Math.floor(Math.log2(value) / 10), 0), units.length - 1);
  return `${power ? threeDigits.format(value / 1024 ** power) : value} ${units[power]}`;
}

/** @param {number} seconds */
export function latency(seconds) {
  if (seconds < 0.0009995) return `${threeDigits.format(seconds * 1e6)} µs`;
  return seconds < 0.9995 ? `${threeDigits.format(seconds * 1e3)} ms` : `${threeDigits.format(seconds)} s`;
}

/** @param {number} millis */
export function span(millis) {
  const seconds = Math.max(Math.floor(millis / 1000), 0);
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}

/** In the browser's time zone. A client can give a file any time at all. @param {number} millis */
export function moment(millis) {
  return Number.isNaN(new Date(millis).getTime()) ? "out of range" : dateAndTime.format(millis);
}

/** As `ls` shows it. @param {string} octal */
export function mode(octal) {
  const bits = Number.parseInt(octal, 8);
  const letters = [..."rwxrwxrwx"].map((letter, place) => (bits & (0o400 >> place) ? letter : "-"));
  if (bits & 0o1000) letters[8] = bits & 1 ? "t" : "T";
  return letters.join("");
}
