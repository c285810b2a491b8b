const MISSING = "–";

function numbers(options) {
  const formatter = new Intl.NumberFormat("en", options);
  return (value) => (value == null ? MISSING : formatter.format(value));
}

export const count = numbers({ maximumFractionDigits: 0 });
export const compact = numbers({ notation: "compact", maximumSignificantDigits: 3 });
export const reward = numbers({ minimumSignificantDigits: 3, maximumSignificantDigits: 3 });
export const money = numbers({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
export const lift = numbers({ style: "percent", signDisplay: "exceptZero", maximumSignificantDigits: 3 });
export const share = numbers({ style: "percent", maximumSignificantDigits: 2 });

export function duration(seconds) {
  if (seconds == null) return MISSING;
  if (seconds === 0) return "0 s";
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
    [1, "s"],
  ];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [0.001, "ms"];
  const amount = seconds / size;
  return `${Number(amount.toFixed(amount < 10 ? 1 : 0))} ${unit}`;
}

/** A local time, as exact as a period of `span` seconds calls for. */
export function clock(date, span) {
  const time = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
  if (span > 86400) return date.toLocaleString("en", { month: "short", day: "numeric", ...time });
  return date.toLocaleTimeString("en", span > 900 ? time : { ...time, second: "2-digit" });
}

/** A local date and time, with the year if it is another. Takes Unix seconds. */
export function moment(seconds) {
  const date = new Date(1000 * seconds);
  const isThisYear = date.getFullYear() === new Date().getFullYear();
  return isThisYear ? clock(date, Infinity) : date.toLocaleDateString("en", { dateStyle: "medium" });
}

/** The time alone if it is today. Takes Unix seconds. */
export function recent(seconds) {
  const date = new Date(1000 * seconds);
  return date.toDateString() === new Date().toDateString() ? clock(date, 0) : clock(date, Infinity);
}

export const counted = (amount, one, many = `${one}s`) => `${count(amount)} ${amount === 1 ? one : many}`;
