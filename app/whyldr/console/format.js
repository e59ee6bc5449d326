// Numbers and times as people read them.

export const count = (number) => Math.round(number).toLocaleString("en");
export const compact = (number) =>
  number.toLocaleString("en", { notation: number < 1e15 ? "compact" : "scientific", maximumSignificantDigits: 3 });
/** With all of its integer digits, as for a quantity or a price. */
export const formatNumber = (number) =>
  Math.abs(number) < 1e15 && Math.abs(number) >= 0.01 ? number.toLocaleString("en") : compact(number);
export const formatShare = (share, digits = 1) => (share == null ? "–" : `${fixed(100 * share, digits)}%`);
export const formatLift = (lift) => (lift == null ? "–" : `${signed(100 * lift, 1)}%`);
/** A rate or a sum of money: two decimals, or three significant digits if that is more. */
export const formatAmount = (number) =>
  number.toLocaleString("en", { maximumFractionDigits: 2, maximumSignificantDigits: 3, roundingPriority: "morePrecision" });
export const formatCount = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const formatList = (texts) => new Intl.ListFormat("en").format(texts);
export const formatDecimal = (number, digits) => number.toFixed(digits).replace(/^-(?=[0.]+$)/, "");
export const fixed = (number, digits = 3) => (number == null ? "–" : formatDecimal(number, digits).replace("-", "−"));
export const signed = (number, digits = 3) => fixed(number, digits).replace(/^(?=[\d.]*[1-9])/, "+");
export const formatDate = (seconds, options = { dateStyle: "medium" }) =>
  new Date(1000 * seconds).toLocaleString("en", { timeZone: "UTC", ...options });
export const formatTime = (seconds) => `${formatDate(seconds, { dateStyle: "medium", timeStyle: "short" })} UTC`;
export const formatChoices = (texts) => new Intl.ListFormat("en", { type: "disjunction" }).format(new Set(texts));
export const percent = (share) => `${Math.max(0, 100 * share) || 0}%`;
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const words = (relation) => relation.replaceAll("_", " ").toLowerCase();

export const SECONDS_PER_DAY = 86_400;
/** From "2027-01-10" to the start of that day in UTC, in seconds since 1970. */
export const parseDay = (day) => Date.parse(day) / 1000;

const UNITS = { day: 86400, hour: 3600, minute: 60 };

export function age(created) {
  const seconds = Date.now() / 1000 - created;
  const unit = Object.keys(UNITS).find((each) => seconds >= UNITS[each]);
  return unit ? new Intl.RelativeTimeFormat("en").format(-Math.floor(seconds / UNITS[unit]), unit) : "just now";
}
