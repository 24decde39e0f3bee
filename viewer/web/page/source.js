/* Where the page's data comes from: its server, or the answers that a saved report carries. A view is drawn from one
 * snapshot, whose lists are cut short, and asks for any list that it needs whole or narrowed. */

const REFRESH_MS = 1000, IDLE_REFRESH_MS = 5000;
const NARROWING_KEYS = ["node", "rank", "tid", "device", "site", "key"];

const carried = DATA_LINES.slice(1).map(line => JSON.parse(line));

const source = {
    isFile: carried.length > 0,
    /** @type {Answer | undefined} */
    answer: carried[0],
    /** The window or stretch that `answer` covers, as JSON. */
    span: "",
    /** @type {Map<string, Listing<any>>} */
    listings: new Map(carried.slice(1).map(listing => [identityOf(listing.query), listing])),
    /** The lists of the view that is shown.
     * @type {Map<string, Query>} */
    wanted: new Map(),
    trouble: "",
    isAsking: false,
    timer: 0,
};

/** @param {Query} query */
function identityOf(query) {
    return JSON.stringify(["job", "uncut", ...NARROWING_KEYS].map(key => String(query[key] ?? "")));
}

/** @returns {Query} */
function chosenSpan() {
    const {window, from, to} = here();
    return from ? {from, to} : {window};
}

/** @template {keyof Lists} List @param {Job} job @param {List} list @param {Query} narrowing
 * @returns {Listing<Lists[List]>} */
function listingOf(job, list, narrowing = {}) {
    const first = {rows: job[list], omitted: job.omitted[list] ?? 0}, isNarrowed = Object.keys(narrowing).length > 0;
    if (!isNarrowed && !first.omitted)
        return first;
    const standing = Object.fromEntries(NARROWING_KEYS.map(key => [key, source.answer?.query[key]]));
    const query = {...standing, ...narrowing, job: job.name, uncut: list};
    source.wanted.set(identityOf(query), query);
    const whyMissing =
        source.isFile ? "This file does not carry that detail; ‘perfweir web’ has all of it." : "Asking…";
    return source.listings.get(identityOf(query)) ?? {...(isNarrowed ? {rows: [], omitted: 0} : first), whyMissing};
}

/** @param {string} path @param {Query} query */
async function ask(path, query) {
    const headers = {Authorization: `Bearer ${new URLSearchParams(location.search).get("token")}`};
    const response = await fetch(`${path}?${parametersOf(query)}`, {headers}).catch(() => {
        throw new Error("‘perfweir web’ does not answer; is it, or the tunnel to it, still running?");
    });
    if (!response.ok)
        throw new Error((await response.text()).trim());
    return response.json();
}

function isSpanStale() {
    return source.span !== JSON.stringify(chosenSpan());
}

function missingListings() {
    return [...source.wanted].filter(([identity]) => !source.listings.has(identity));
}

/** @param {[string, Query][]} wanted */
async function askForListings(wanted) {
    const asked = JSON.parse(source.span), span = asked.from ? asked : {window: source.answer?.query.window};
    for (const [identity, query] of wanted)
        source.listings.set(identity, await ask("api/list", {...query, ...span, top: 1}));
}

async function askForSnapshot() {
    const span = chosenSpan(), isNew = isSpanStale();
    source.answer = await ask("api/page", span);
    source.span = JSON.stringify(span);
    for (const identity of source.listings.keys())
        if (isNew || !source.wanted.has(identity))
            source.listings.delete(identity);
    await askForListings(isNew ? [] : [...source.wanted]);
}

/** One request is under way at a time.
 * @param {() => Promise<void>} request */
async function fetchAndDraw(request) {
    if (source.isAsking)
        return;
    clearTimeout(source.timer);
    source.isAsking = true;
    const start = performance.now();
    source.trouble = await request().then(() => "", error => error.message);
    source.isAsking = false;
    const rest = source.answer?.is_live || source.trouble ? REFRESH_MS : IDLE_REFRESH_MS;
    source.timer = setTimeout(refresh, Math.max(rest, 4 * (performance.now() - start)));
    draw();
}

function refresh() {
    clearTimeout(source.timer);
    if (choices.isPaused || document.hidden)
        source.timer = setTimeout(refresh, REFRESH_MS);
    else
        fetchAndDraw(askForSnapshot);
}

/** Fetches the snapshot or the lists that the last drawing wanted and did not have. */
function fetchMissing() {
    if (source.isFile || source.trouble)
        return;
    if (isSpanStale())
        fetchAndDraw(askForSnapshot);
    else if (missingListings().length)
        fetchAndDraw(() => askForListings(missingListings()));
}
