/* A snapshot's figures as people read them, in the words of the text report. What is unknown gives "". */

/** @param {(value: number) => string} label @returns {(value: Figure) => string} */
function ifKnown(label) {
    return value => value == null ? "" : label(value);
}

/** @param {number} value */
function threeDigits(value) {
    return value.toFixed(Number(Math.abs(value) < 99.95) + Number(Math.abs(value) < 9.995));
}

const grouping = new Intl.NumberFormat("en-US", {maximumFractionDigits: 0});

const amountLabel = ifKnown(amount => {
    if (Math.abs(amount) < 999.5)
        return String(Number(amount.toPrecision(3)));
    if (Math.abs(amount) < 999999.5)
        return grouping.format(amount);
    const prefixes = "MGTPEZY";
    let prefix = 0;
    for (amount /= 1e6; Math.abs(amount) >= 999.5 && prefix + 1 < prefixes.length; prefix++)
        amount /= 1000;
    return `${threeDigits(amount)} ${prefixes[prefix]}`;
});

/** Each with its length, and the value from which the next takes over.
 * @type {[string, number, number][]} */
const TIME_UNITS = [["µs", 1e3, 999.5], ["ms", 1e6, 999.5], ["s", 1e9, 299.5], ["min", 60e9, 120],
    ["h", 3600e9, Infinity]];

const timeLabel = ifKnown(ns => {
    if (ns < 999.5)
        return ns > 0 ? `${ns.toFixed(0)} ns` : "0";
    const [unit, length] = TIME_UNITS.find(([, length, limit]) => ns / length < limit) ?? TIME_UNITS[0];
    return `${threeDigits(ns / length)} ${unit}`;
});

const percentLabel = ifKnown(percent => percent > 0 && percent < 0.05 ? "<0.1%" : `${percent.toFixed(1)}%`);
const fractionLabel = ifKnown(fraction => `${(100 * fraction).toFixed(0)}%`);
const ratioLabel = ifKnown(ratio => `${threeDigits(ratio)}×`);
const decimalLabel = ifKnown(threeDigits);
const bytesLabel = ifKnown(bytes => `${amountLabel(bytes)}${Math.abs(bytes) < 999999.5 ? " " : ""}B`);
const idLabel = ifKnown(String);
const clockLabel = ifKnown(seconds => new Date(1000 * seconds).toTimeString().slice(0, 8));

const dateLabel = ifKnown(seconds => {
    const date = new Date(1000 * seconds), parts = [date.getFullYear(), date.getMonth() + 1, date.getDate()];
    return `${parts.map(part => String(part).padStart(2, "0")).join("-")} ${clockLabel(seconds).slice(0, 5)}`;
});

/** @param {Figure} count @param {string} noun */
function countedLabel(count, noun) {
    return count == null ? "" : `${amountLabel(count)} ${noun}${count === 1 ? "" : /(ch|s)$/.test(noun) ? "es" : "s"}`;
}

/** @param {string} words */
function capitalized(words) {
    return words[0].toUpperCase() + words.slice(1);
}

/** @param {Figure} value @param {number} bound */
function exceeds(value, bound) {
    return value != null && value > bound;
}

/** @param {Figure[]} values */
function largestOf(values) {
    let largest = 0;
    for (const value of values)
        largest = Math.max(largest, value ?? 0);
    return largest;
}

/** @param {(string | false | null | undefined)[]} parts */
function joined(...parts) {
    return parts.filter(Boolean).join(" · ");
}

/** Sorts as text so that node9 comes before node10.
 * @param {string} name */
function naturalKey(name) {
    return name.toLowerCase().replace(/\d+/g, digits => digits.padStart(12, "0"));
}

/** Computes each row's key only once, which matters with thousands of rows.
 * @template T @param {T[]} rows @param {(row: T) => string | number} keyOf @param {number} direction */
function sortedBy(rows, keyOf, direction = 1) {
    return rows.map(row => ({row, key: keyOf(row)}))
        .sort((a, b) => a.key < b.key ? -direction : a.key > b.key ? direction : 0).map(({row}) => row);
}

/** @template T @param {T[]} rows @param {(row: T) => unknown} keyOf @returns {T[][]} */
function groupsOf(rows, keyOf) {
    const groups = new Map();
    for (const row of rows)
        groups.get(keyOf(row))?.push(row) ?? groups.set(keyOf(row), [row]);
    return [...groups.values()];
}
