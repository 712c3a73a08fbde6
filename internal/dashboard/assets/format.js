// Numbers and times, worded for a glance.

export const day = 86400e3;

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const timeOfDay = new Intl.DateTimeFormat('en-GB', { timeStyle: 'medium' });
const dayAndTime = new Intl.DateTimeFormat('en-GB', { day: 'numeric', month: 'short', hour: '2-digit', minute: '2-digit' });

/** @param {number} n */
export function amount(n) {
  return compact.format(Math.round(n * 100) / 100);
}

/** @param {number} n @param {string} noun */
export function count(n, noun) {
  return `${n.toLocaleString('en')} ${noun}${n === 1 ? '' : 's'}`;
}

/** @param {number} seconds */
export function latency(seconds) {
  return seconds < 1 ? `${amount(seconds * 1000)} ms` : `${amount(seconds)} s`;
}

/** @param {number} milliseconds */
export function span(milliseconds) {
  const seconds = Math.max(milliseconds, 0) / 1000;
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  if (milliseconds < 2 * day) return `${Math.floor(seconds / 3600)} h`;
  return `${Math.floor(milliseconds / day)} days`;
}

/** @param {string|number} time @param {number} now */
export function clock(time, now) {
  const date = new Date(time);
  return (date.toDateString() === new Date(now).toDateString() ? timeOfDay : dayAndTime).format(date);
}
