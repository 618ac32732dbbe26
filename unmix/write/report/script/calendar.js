// Turns dates into times and back, and chooses the ticks of an axis of time. A time is in milliseconds, in UTC.

const DAY = 86_400_000;
const DAYS_IN_MONTH = 30.44;
const DAY_STEPS = [1, 2, 7, 14];
const MONTH_STEPS = [1, 2, 3, 6, 12, 24, 60, 120, 240, 600];
const LONG_LABEL_WIDTH = 1.5; // that of a day or a month, over that of a year

/** Return the time of a decimal year, such as 2018.5. */
export function timeOfYear(decimalYear) {
  const year = Math.floor(decimalYear);
  const newYear = Date.UTC(year, 0);
  return newYear + (decimalYear - year) * (Date.UTC(year + 1, 0) - newYear);
}

/** Write the day of a time, as in 2018-06-01. A time that rounding has put just before midnight keeps its day. */
export function formatDay(time) {
  return new Date(time + DAY / 4).toISOString().slice(0, "2018-06-01".length);
}

/** Return at most about `count` ticks between two times, each with a `value` and a `label`. */
export function calendarTicks(low, high, count) {
  const leastDays = (high - low) / DAY / count;
  const days = DAY_STEPS.find((step) => step >= leastDays * LONG_LABEL_WIDTH);
  const ticks = [];
  if (days) {
    for (let time = Math.ceil(low / DAY) * DAY; time <= high; time += days * DAY) {
      ticks.push(calendarTick(time, { day: "numeric", month: "short" }));
    }
    return ticks;
  }

  const months =
    MONTH_STEPS.find((step) => step * DAYS_IN_MONTH >= leastDays * (step < 12 ? LONG_LABEL_WIDTH : 1)) ??
    MONTH_STEPS.at(-1);
  const parts = months < 12 ? { month: "short", year: "numeric" } : { year: "numeric" };
  const firstYear = new Date(low).getUTCFullYear();
  for (let month = -((12 * firstYear) % months); Date.UTC(firstYear, month) <= high; month += months) {
    if (Date.UTC(firstYear, month) >= low) ticks.push(calendarTick(Date.UTC(firstYear, month), parts));
  }
  return ticks;
}

/** Make a tick whose label has some parts of its date. */
function calendarTick(value, parts) {
  return { value, label: new Date(value).toLocaleDateString("en-GB", { ...parts, timeZone: "UTC" }) };
}
